# Models to ask "what if" about, without their files. A matrix or an overlay can add others.

profile "llama" {
  summary      = "Shaped like Llama 3.1 8B in Q4_K_M"
  architecture = "llama"
  layers       = 32
  full_layers  = 32
  heads        = 32
  kv_heads     = 8
  head_size    = 128
  width        = 4096
  vocabulary   = 128256
  context      = 131072
  weight_types = ["q4_k", "q6_k"]
}

profile "qwen3" {
  summary      = "Shaped like Qwen3-0.6B in Q8_0"
  architecture = "qwen3"
  layers       = 28
  full_layers  = 28
  heads        = 16
  kv_heads     = 8
  head_size    = 128
  width        = 1024
  vocabulary   = 151936
  context      = 40960
  weight_types = ["q8_0"]
}

profile "qwen3.6-tq4" {
  summary      = "Shaped like Qwen3.6-35B-A3B in TQ4_1S; three layers in four are recurrent"
  architecture = "qwen35moe"
  layers       = 40
  full_layers  = 10
  heads        = 16
  kv_heads     = 2
  head_size    = 256
  experts      = 256
  width        = 2048
  vocabulary   = 248320
  context      = 262144
  weight_types = ["f32", "q8_0", "tq4_1s"]
}

profile "gemma4" {
  summary        = "Shaped like Gemma 4 26B-A4B in Q4_K_M"
  architecture   = "gemma4"
  layers         = 30
  sliding_layers = 25
  full_layers    = 5
  heads          = 16
  kv_heads       = 8
  head_size      = 256
  experts        = 128
  width          = 2816
  vocabulary     = 262144
  context        = 262144
  weight_types   = ["q4_k", "q6_k"]
}

profile "deepseek4" {
  summary        = "Shaped like DeepSeek-V4-Flash with IQ2_XXS experts; every layer has a window"
  architecture   = "deepseek4"
  layers         = 43
  sliding_layers = 43
  heads          = 64
  kv_heads       = 1
  head_size      = 512
  experts        = 256
  width          = 4096
  vocabulary     = 129280
  context        = 1048576
  weight_types   = ["f16", "iq2_xxs", "q2_k", "q8_0"]
}
