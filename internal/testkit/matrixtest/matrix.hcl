# The features and the evidence here are invented.
format = 1

vendor "cpu" { backends = ["cpu"] }
vendor "apple" {
  backends = ["metal", "vulkan"]
  brands   = ["apple"]
}
vendor "amd" {
  pci_ids     = ["0x1002"]
  backends    = ["hip", "vulkan"]
  arch_prefix = "gfx"
}
vendor "nvidia" { backends = ["cuda", "vulkan"] }

family "avx2" {
  vendor = "cpu"
  arch   = ["avx2"]
}
family "m3" {
  vendor = "apple"
  names  = ["Apple M3"]
}
family "m4" {
  vendor = "apple"
  names  = ["Apple M4"]
}
family "m5" {
  vendor = "apple"
  names  = ["Apple M5"]
  typical { has_tensor = true }
}
family "rdna3" {
  vendor = "amd"
  arch   = ["gfx1100", "gfx1103"]
}
family "ampere" {
  vendor     = "nvidia"
  generation = 1
  arch       = ["8.6"]
}
family "hopper" {
  vendor     = "nvidia"
  generation = 2
  arch       = ["9.0"]
}

device_class "nvidia" { when = device.vendor == "nvidia" }
device_class "apple_pre_m5" { when = contains(["m3", "m4"], device.family) }
device_class "apple_tensor" { when = device.vendor == "apple" && device.has_tensor }
model_type "iswa" { when = model.sliding_layers > 0 && model.full_layers > 0 }
model_type "dense" { when = model.experts == 0 }

profile "llama" {
  architecture = "llama"
  full_layers  = 32
}
profile "gemma4" {
  architecture   = "gemma4"
  sliding_layers = 25
  full_layers    = 5
  experts        = 128
}

feature "skip" {
  summary = "Skip light rows"
  aliases = ["sparse"]
  env     = "TURBO_SKIP"
  param "threshold" {
    default = 1e-6
    min     = 0
    max     = 1
    aliases = ["epsilon"]
  }
  bounds {
    max_kl_divergence       = 0.001
    min_top_token_agreement = 0.99
  }
  rule "tensor" {
    devices  = ["apple_tensor"]
    enabled  = true
    status   = "reported"
    evidence {
      source   = "https://example.com/skip"
      revision = 2
      result   = "22.8% faster"
    }
  }
  rule "ampere" {
    devices = ["ampere"]
    enabled = false
    status  = "regressed"
    evidence { result = "2.8% slower" }
  }
}

feature "skip_tau" {
  off_env = "TURBO_SKIP"
  param "tau" {
    default = 0.05
    min     = 0.001
    max     = 1
    env     = "TURBO_SKIP_TAU"
    engages = true
  }
  param "sink" {
    default = 0
    min     = 0
  }
  rule "nvidia_iswa" {
    devices  = ["nvidia"]
    models   = ["iswa"]
    when     = run.quantized_v
    enabled  = true
    announce = true
    params   = { sink = 4 }
  }
}

feature "fuse_rope" {
  disable_env = ["DS4_METAL_DISABLE_ROPE", "DS4_METAL_DISABLE_M3_ROPE"]
  rule "measured" {
    devices = ["avx2"]
    models  = ["dense"]
    enabled = true
    status  = "verified"
    evidence = {
      verdict = "faster", revision = 1, date = "2026-01-01", family = "avx2", backend = "cpu", model_type = "dense"
      device  = "A processor", model = "model.gguf", model_sha256 = "00"
      command = "jacquard qualify -m model.gguf fuse_rope"
      figures = { decode_ratio = 1.04 }
    }
  }
  rule "apple" {
    devices = ["apple_pre_m5", "m5"]
    enabled = true
  }
}

feature "fuse_affine" {
  disable_env = "DS4_METAL_DISABLE_AFFINE"
  needs       = ["fuse_rope"]
  rule "everywhere" { enabled = true }
}

feature "groups" {
  param "width" {
    default    = 4
    min        = 1
    env        = "LUCE_WIDTH"
    engages    = true
    neutral    = 1
    zero_means = 8
  }
  param "variant" {
    default = "portable"
    values  = ["portable", "wmma"]
  }
  param "padded" { default = false }
  rule "rdna3" {
    devices = ["rdna3"]
    when    = run.prefill == "exact"
    enabled = true
    params {
      variant = "wmma"
    }
  }
}
