evidence "avx2_2026-12-25" {
  verdict      = "exact"
  result       = "bit for bit at 1198 positions; decode +0.8% (-0.1% to +1.8%), prefill +0.7% (-1.7% to +2.5%), 176 to 178 MiB"
  figures      = { decode_ratio = 1.008, prefill_ratio = 1.007 }
  date         = "2026-12-25"
  revision     = 1
  device       = "AMD EPYC, 2 threads"
  driver       = "go1.26.8 linux/amd64"
  family       = "avx2"
  backend      = "cpu"
  model        = "SmolLM2-135M-Instruct.Q4_1.gguf"
  model_sha256 = "b179c9523d0e6a0f98a330c7562b682750a6f8c8c15e5bc70ea373728110db53"
  model_type   = "dense"
  command      = "jacquard qualify -m SmolLM2-135M-Instruct.Q4_1.gguf --cache-type-v q8_0 fuse_compressor_pair_proj"
}

evidence "avx2_2026-12-25_2" {
  verdict      = "exact"
  result       = "bit for bit at 206 positions; decode -1.4% (-10% to +5.4%), prefill -1.4% (too few rounds), 2206 to 2210 MiB"
  figures      = { decode_ratio = 0.9859, prefill_ratio = 0.9856 }
  date         = "2026-12-25"
  revision     = 1
  device       = "AMD EPYC, 2 threads"
  driver       = "go1.26.8 linux/amd64"
  family       = "avx2"
  backend      = "cpu"
  model        = "deepseek4-flash-cut-random-q4_0.gguf"
  model_sha256 = "84a0e2e6001cc5d1dbaa64b14c08e1bebb2b207d085bc71a57705084376b7cc0"
  model_type   = "moe"
  command      = "jacquard qualify -m deepseek4-flash-cut-random-q4_0.gguf -d 160 -p 16 fuse_compressor_pair_proj"
}

evidence "ds4_m4_max" {
  result   = "Decode within 0.15%; all logits bit-equal"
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
