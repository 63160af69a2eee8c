evidence "avx2_2026-12-25" {
  verdict      = "exact"
  result       = "bit for bit at 206 positions; decode -1.4% (too few rounds), prefill +0.9% (too few rounds), 2206 to 2210 MiB; timed with fuse_inplace_rope_pair, fuse_kv_rope_fp8_store"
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
  result   = "Measured only with fuse_inplace_rope_pair, as one group: decode +3.8%; all logits bit-equal"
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
