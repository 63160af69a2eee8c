evidence "avx2_2026-12-25" {
  verdict      = "exact"
  result       = "bit for bit at 1198 positions; decode -0.1% (-1.1% to +1.5%), prefill +0.2% (-1.4% to +1.4%), 176 to 177 MiB; timed with fuse_kv_rope_fp8_store"
  figures      = { decode_ratio = 0.9986, prefill_ratio = 1.002 }
  date         = "2026-12-25"
  revision     = 1
  device       = "AMD EPYC, 2 threads"
  driver       = "go1.26.8 linux/amd64"
  family       = "avx2"
  backend      = "cpu"
  model        = "SmolLM2-135M-Instruct.Q4_1.gguf"
  model_sha256 = "b179c9523d0e6a0f98a330c7562b682750a6f8c8c15e5bc70ea373728110db53"
  model_type   = "dense"
  command      = "jacquard qualify -m SmolLM2-135M-Instruct.Q4_1.gguf --cache-type-v q8_0 fuse_inplace_rope_pair fuse_kv_rope_fp8_store"
}

evidence "avx2_2026-12-25_2" {
  verdict      = "exact"
  result       = "bit for bit at 206 positions; decode -1.4% (too few rounds), prefill +0.9% (too few rounds), 2206 to 2210 MiB; timed with fuse_kv_rope_fp8_store, fuse_attn_inverse_rope"
  figures      = { decode_ratio = 0.9862, prefill_ratio = 1.009 }
  date         = "2026-12-25"
  revision     = 1
  device       = "AMD EPYC, 2 threads"
  driver       = "go1.26.8 linux/amd64"
  family       = "avx2"
  backend      = "cpu"
  model        = "deepseek4-flash-cut-random-q4_0.gguf"
  model_sha256 = "84a0e2e6001cc5d1dbaa64b14c08e1bebb2b207d085bc71a57705084376b7cc0"
  model_type   = "moe"
  command      = "jacquard qualify -m deepseek4-flash-cut-random-q4_0.gguf -d 160 -p 16 fuse_inplace_rope_pair fuse_kv_rope_fp8_store fuse_attn_inverse_rope"
}

evidence "ds4_m4_max" {
  result   = "Decode +3.8%, together with the three fusions that rest on it; all logits bit-equal"
  by       = "antirez/ds4"
  source   = "https://github.com/antirez/ds4/pull/770"
  revision = 1
  device   = "Apple M4 Max"
  model    = "DeepSeek-V4-Flash, IQ2_XXS experts"
}

evidence "ds4_m5" {
  result   = "On in ds4, which gives no figure for this chip"
  by       = "antirez/ds4"
  source   = "https://github.com/antirez/ds4/pull/770"
  revision = 1
  device   = "Apple M5"
  model    = "DeepSeek-V4-Flash, IQ2_XXS experts"
}
