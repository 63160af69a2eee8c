evidence "avx2_2026-12-25" {
  verdict      = "wrong"
  result       = "it breaks max_kl_divergence = 0.01, min_top_token_agreement = 0.9, max_perplexity_change = 0.02; KL 0.31, same top token 71.5%, perplexity +28%, 5 of 5 needles kept"
  figures      = { kl_divergence = 0.3089 }
  date         = "2026-12-25"
  revision     = 1
  device       = "AMD EPYC, 2 threads"
  driver       = "go1.26.8 linux/amd64"
  family       = "avx2"
  backend      = "cpu"
  model        = "SmolLM2-135M-Instruct.Q4_1.gguf"
  model_sha256 = "b179c9523d0e6a0f98a330c7562b682750a6f8c8c15e5bc70ea373728110db53"
  model_type   = "dense"
  command      = "jacquard qualify -m SmolLM2-135M-Instruct.Q4_1.gguf --cache-type-v q8_0 sparse_v_tau"
}

evidence "peerbench_ice_lake" {
  result   = "Decode 18% faster at 32k, but a mean KL divergence from f16 of 0.13, against 0.006 without it"
  date     = "2026-12-25"
  revision = 1
  device   = "Intel Xeon (Ice Lake), 2 threads"
  model    = "Gemma 3 270M Q4_K_M, q8_0 cache"
  command  = "peerbench caches"
}

evidence "opencoti_rtx3090" {
  result   = "No loss seen and not slower at 24k; RULER needle score 100 up to 256k on a device not stated; no speed figure"
  by       = "opencoti"
  source   = "opencoti's patch 0088 to llamafile"
  revision = 1
  device   = "NVIDIA GeForce RTX 3090"
  model    = "Gemma 4 A4B, q8_0 V cache"
}
