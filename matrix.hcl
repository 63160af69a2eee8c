# Which optimisation runs on which hardware for which model.
# docs/matrix.md describes the language, and `resolve` shows what this file decides.
# Rules cite the measurements in evidence/. The profiles that `resolve -m` takes are in internal/matrix/profiles.hcl.
# After an edit: `resolve lint`, `resolve diff`, and `go generate ./cmd/resolve`.
format = 2

# ---- Vendors: how to tell one when the driver does not say. The first back end is the usual one.

vendor "cpu" { backends = ["cpu"] }
vendor "apple" {
  pci_ids  = ["0x106b"]
  backends = ["metal", "vulkan"]
  brands   = ["apple"]
}
vendor "amd" {
  pci_ids     = ["0x1002"]
  backends    = ["hip", "vulkan", "metal"]
  brands      = ["amd", "radeon", "instinct"]
  arch_prefix = "gfx"
}
vendor "nvidia" {
  pci_ids  = ["0x10de"]
  backends = ["cuda", "vulkan"]
  brands   = ["nvidia", "geforce", "quadro", "tesla"]
}
vendor "intel" {
  pci_ids  = ["0x8086"]
  backends = ["vulkan", "metal"]
  brands   = ["intel", "arc"]
}

# ---- CPU families, under the best instruction set that they have. The set in use is a class, whatever the family.
# A chip is CPUID's vendor, family and model, or Arm's implementer and part, in hexadecimal; "?" is any last digit.
# The numbers are those of Linux's amd.c and intel-family.h, and of LLVM's Host.cpp.

instruction_set "generic" {}
instruction_set "avx2" {
  zen2    = ["amd-17-3?", "amd-17-4?", "amd-17-6?", "amd-17-7?", "amd-17-90", "amd-17-91", "amd-17-a?"]
  zen3    = ["amd-19-0?", "amd-19-2?", "amd-19-3?", "amd-19-4?", "amd-19-5?"]
  skylake = ["intel-06-5e", "intel-06-4e", "intel-06-8e", "intel-06-9e", "intel-06-a5", "intel-06-a6"]
}
instruction_set "avxvnni" { # its kernels have never run on such a processor
  alder_lake  = ["intel-06-97", "intel-06-9a"]
  raptor_lake = ["intel-06-b7", "intel-06-ba", "intel-06-bf"]
  meteor_lake = ["intel-06-aa", "intel-06-ac"]
  arrow_lake  = ["intel-06-c6", "intel-06-c5"]
  lunar_lake  = ["intel-06-bd"]
}
instruction_set "avx512" {
  zen4            = ["amd-19-1?", "amd-19-6?", "amd-19-7?", "amd-19-8?", "amd-19-9?", "amd-19-a?"]
  zen5            = ["amd-1a-0?", "amd-1a-1?", "amd-1a-2?", "amd-1a-4?", "amd-1a-6?", "amd-1a-7?"]
  cascade_lake    = ["intel-06-55"] # also the Skylake Xeons, which lack VNNI and so run avx2
  ice_lake        = ["intel-06-6a", "intel-06-6c", "intel-06-7d", "intel-06-7e"]
  tiger_lake      = ["intel-06-8c", "intel-06-8d"]
  sapphire_rapids = ["intel-06-8f"]
  emerald_rapids  = ["intel-06-cf"]
  granite_rapids  = ["intel-06-ad", "intel-06-ae"]
}
instruction_set "neon" {
  graviton2 = ["arm-41-d0c"] # Neoverse N1, as in Ampere's Altra too
  m1_cpu    = ["apple-m1", "arm-61-02?"]
}
instruction_set "i8mm" {
  graviton3   = ["arm-41-d40"] # Neoverse V1
  graviton4   = ["arm-41-d4f"] # Neoverse V2, as in NVIDIA's Grace too
  neoverse_n2 = ["arm-41-d49", "arm-6d-d49"]
  m2_cpu      = ["apple-m2", "arm-61-03?"]
  m3_cpu      = ["apple-m3", "arm-61-048", "arm-61-049"]
  m4_cpu      = ["apple-m4"]
  m5_cpu      = ["apple-m5"]
}

# ---- Apple families. macOS 14 and later give the architecture. A final "p" is a phone chip, not the M of that number.

family "a14" {
  vendor = "apple"
  arch   = ["applegpu_g13p"]
  names  = ["Apple A14"]
}
family "a18" {
  vendor = "apple"
  arch   = ["applegpu_g17p"]
  names  = ["Apple A18"]
}
family "m1" {
  vendor = "apple"
  arch   = ["applegpu_g13g", "applegpu_g13s", "applegpu_g13c", "applegpu_g13d"]
  names  = ["Apple M1"]
}
family "m2" {
  vendor = "apple"
  arch   = ["applegpu_g14g", "applegpu_g14s", "applegpu_g14d"]
  names  = ["Apple M2"]
}
family "m3" {
  vendor = "apple"
  arch   = ["applegpu_g15g", "applegpu_g15s", "applegpu_g15d"]
  names  = ["Apple M3"]
}
family "m4" {
  vendor = "apple"
  arch   = ["applegpu_g16g", "applegpu_g16s"]
  names  = ["Apple M4"]
}
family "m5" {
  vendor = "apple"
  arch   = ["applegpu_g17g", "applegpu_g17s", "applegpu_g17d"]
  names  = ["Apple M5"]
  typical { has_tensor = true }
}

# ---- AMD families. Targets are listed one by one, as they are not in order: gfx90c is GCN, between two CDNA parts.
# Vulkan and Metal report no target, so the names are Mesa's chip names and the product lines that have one family.

family "gcn" {
  vendor = "amd"
  arch = [
    "gfx906", "gfx900", "gfx902", "gfx904", "gfx909", "gfx90c", "gfx801", "gfx802", "gfx803", "gfx805", "gfx810",
    "gfx700", "gfx701", "gfx702", "gfx703", "gfx704", "gfx705", "gfx600", "gfx601", "gfx602",
  ]
  names = [
    "Radeon VII", "Vega", "Vega??", "Polaris??", "Raven", "Raven2", "Renoir", "Fiji", "Tonga", "Hawaii", "RX 4?0",
    "RX 5?0", "MI50", "MI60",
  ]
}
family "cdna1" {
  vendor = "amd"
  arch   = ["gfx908"]
  names  = ["MI100"]
}
family "cdna2" {
  vendor = "amd"
  arch   = ["gfx90a"]
  names  = ["MI200", "MI210", "MI250", "MI250X"]
}
family "cdna3" {
  vendor = "amd"
  arch   = ["gfx942", "gfx940", "gfx941"]
  names  = ["MI300A", "MI300X", "MI325X"]
}
family "cdna4" {
  vendor = "amd"
  arch   = ["gfx950"]
  names  = ["MI350X", "MI355X"]
}
family "rdna1" {
  vendor = "amd"
  arch   = ["gfx1010", "gfx1011", "gfx1012", "gfx1013"]
  names  = ["Navi1?", "RX 5?00", "RX 5?00M", "Radeon Pro 5?00M"]
}
family "rdna2" {
  vendor  = "amd"
  arch    = ["gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"]
  pci_ids = ["0x164e"] # the GPU in Ryzen 7000 processors, which AMD's driver does not name
  names = [
    "Navi2?", "Vangogh", "Rembrandt", "Raphael", "Mendocino", "RX 6??0", "RX 6??0M", "RX 6??0S", "Radeon PRO V620",
    "Radeon PRO W6?00", "Radeon 610M", "Radeon 660M", "Radeon 680M",
  ]
}
family "rdna3" {
  vendor = "amd"
  arch   = ["gfx1100", "gfx1101", "gfx1102", "gfx1103"]
  names = [
    "Navi3?", "Phoenix", "Phoenix2", "RX 7??0", "RX 7??0M", "RX 7??0S", "Radeon PRO W7?00", "Radeon 740M",
    "Radeon 760M", "Radeon 780M",
  ]
}
family "rdna3_5" {
  vendor = "amd"
  arch   = ["gfx1151", "gfx1150", "gfx1152", "gfx1153"]
  names = [
    "Strix Halo", "Strix1", "Krackan1", "Radeon 8040S", "Radeon 8050S", "Radeon 8060S", "Radeon 840M", "Radeon 860M",
    "Radeon 880M", "Radeon 890M",
  ]
}
family "rdna4" {
  vendor = "amd"
  arch   = ["gfx1201", "gfx1200"]
  names  = ["Navi4?", "RX 90?0", "Radeon AI PRO R9700"]
}

# ---- NVIDIA families, by compute capability. The names are for Vulkan, which does not report it,
# so they have no "?" where it would fit another line's number. internal/matrix/cards.txt adds to them for `--device`.

family "kepler" {
  vendor     = "nvidia"
  generation = 1
  arch       = ["3.7", "3.0", "3.2", "3.5"]
  names      = ["Tesla K80"]
}
family "maxwell" {
  vendor     = "nvidia"
  generation = 2
  arch       = ["5.2", "5.0", "5.3"]
  names      = ["GeForce GTX 9?0", "Tesla M40", "Quadro M2000", "Quadro K1200"]
}
family "pascal" {
  vendor     = "nvidia"
  generation = 3
  arch       = ["6.1", "6.0", "6.2"]
  names      = ["GeForce GTX 10?0", "Tesla P40", "Tesla P100"]
}
family "volta" {
  vendor     = "nvidia"
  generation = 4
  arch       = ["7.0", "7.2"]
  names      = ["Tesla V100"]
}
family "turing" {
  vendor     = "nvidia"
  generation = 5
  arch       = ["7.5"]
  names = [
    "GeForce GTX 16?0", "GeForce RTX 2060", "GeForce RTX 2070", "GeForce RTX 2080", "Tesla T4", "Quadro RTX ?000",
  ]
}
family "ampere" {
  vendor     = "nvidia"
  generation = 6
  arch       = ["8.6", "8.0", "8.7"]
  names = [
    "NVIDIA A100", "GeForce RTX 3050", "GeForce RTX 3060", "GeForce RTX 3070", "GeForce RTX 3080",
    "GeForce RTX 3090", "RTX A??00", "NVIDIA A10", "NVIDIA A16", "NVIDIA A30", "NVIDIA A40", "Orin",
  ]
}
family "ada" {
  vendor     = "nvidia"
  generation = 7
  arch       = ["8.9"]
  names = [
    "Ada", "GeForce RTX 4050", "GeForce RTX 4060", "GeForce RTX 4070", "GeForce RTX 4080", "GeForce RTX 4090",
    "NVIDIA L4", "NVIDIA L40", "NVIDIA L40S",
  ]
}
family "hopper" {
  vendor     = "nvidia"
  generation = 8
  arch       = ["9.0"]
  names      = ["NVIDIA H100", "NVIDIA H200", "NVIDIA GH200"]
}
family "blackwell" {
  vendor     = "nvidia"
  generation = 9
  arch       = ["12.0", "10.0", "10.1", "10.3", "11.0", "12.1"]
  names = [
    "Blackwell", "GeForce RTX 5050", "GeForce RTX 5060", "GeForce RTX 5070", "GeForce RTX 5080", "GeForce RTX 5090",
    "RTX PRO ??00", "NVIDIA B200", "NVIDIA GB10",
  ]
}

# ---- Device classes and model types

device_class "cpu" { when = device.vendor == "cpu" }
device_class "apple" { when = device.vendor == "apple" }
device_class "amd" { when = device.vendor == "amd" }
device_class "nvidia" { when = device.vendor == "nvidia" }
device_class "apple_pre_m5" { when = contains(["m1", "m2", "m3", "m4"], device.family) }
device_class "apple_tensor" { when = device.vendor == "apple" && device.has_tensor }

model_type "dense" { when = model.experts == 0 }
model_type "moe" { when = model.experts > 0 }
model_type "iswa" { when = model.sliding_layers > 0 && model.full_layers > 0 }
model_type "tq4" { when = contains(model.weight_types, "tq4_1s") }

# ---- Back ends, the preferred first. `--device auto` takes a GPU that a rule here admits, or, where none speaks, one
# that wins a trial. `jacquard qualify --device … --write` adds a rule, after a pass on real hardware. None has yet.

backend "cuda" { summary = "NVIDIA's own API" }
backend "hip" { summary = "AMD's own API, which needs the ROCm runtime" }
backend "metal" { summary = "Apple's own API" }
backend "vulkan" { summary = "Any GPU that has a Vulkan driver" }

# ---- Settings, which are never off. The first rule that matches gives its values, and the defaults hold for the rest.
# `--set batch.tokens=256` beats them. So does whatever the run names, which the first three leave as it is.

settings "batch" {
  param "tokens" {
    summary = "The most tokens in one forward pass"
    default = 128
    min     = 1
    max     = 16777216
  }
  rule "experts" {
    when   = model.experts > 0
    reason = "an expert meets only its share of the tokens"
    params = { tokens = 512 }
  }
  rule "texts" {
    when   = model.purpose != ""
    reason = "whole texts are packed into a step, and no reply waits for it"
    params = { tokens = 528 }
  }
}

settings "cache" {
  param "keys" {
    summary = "The type of the key cache"
    default = "f16"
  }
  param "values" {
    summary = "The type of the value cache"
    default = "f16"
  }
  rule "turbo_values" {
    when   = contains(["turbo2", "turbo3", "turbo4"], run.cache_type_v)
    reason = "saves memory in the keys too, at little cost"
    params = { keys = "q8_0" }
  }
}

settings "threads" {
  param "most" {
    summary = "The most of the allowed physical cores that get a thread"
    default = 1024
    min     = 1
    max     = 1024
  }
}

# These change the CPU's speed, and no bit of its results.
settings "cpu" {
  param "tile_tokens" {
    summary = "The most tokens in a product's tile"
    default = 132
    values  = [48, 72, 96, 132]
  }
  param "tile_kib" {
    summary = "The most KiB of a tile's inputs, for the second-level cache"
    default = 640
    values  = [160, 320, 640, 1280]
  }
  param "tile_columns" {
    summary = "The quantised columns that a tile unpacks at once"
    default = 256
    values  = [256, 512, 1024]
  }
  param "float_columns" {
    summary = "The F32 columns that a tile has in hand at once"
    default = 128
    values  = [64, 128, 256]
  }
  param "prefetch" {
    summary = "How many bytes ahead decode asks for quantised weights"
    default = 4096
    values  = [512, 1024, 2048, 4096, 8192]
  }
  param "prefill_prefetch" {
    summary = "How many bytes ahead prefill asks for quantised weights"
    default = 12288
    values  = [6144, 12288, 24576]
  }
  param "direct_tokens" {
    summary = "The most tokens that x86 multiplies with no unpacking; 0 leaves matrices unstriped"
    default = 0
    min     = 0
    max     = 132
  }
  param "pack_percent" {
    summary = "Experts are packed if the weights take at most this share of memory"
    default = 60
    min     = 0
    max     = 90
  }
  rule "avx2" {
    devices = ["avx2", "avxvnni"]
    params  = { prefetch = 1024, direct_tokens = 20 }
  }
}

settings "gpu" {
  param "submission_gib" {
    summary = "The most work sent at once, in GiB read, times tokens in prefill; it must end before a watchdog does"
    default = 16
    min     = 1
    max     = 4096
  }
  param "margin_mib" {
    summary = "The memory that fitting a model leaves free, up to half of what is"
    default = 512
    min     = 0
    max     = 1048576
  }
}

# ---- Guards refuse a run that is known to ruin a model. `jacquard kl` passes them, to measure it.

guard "key_cache" {
  summary = "Refuse key types whose errors the softmax magnifies"
  cure    = "Use --cache-type-k q8_0, which goes with any values; jacquard kl measures other keys on your model"

  rule "turbo_keys" {
    when     = contains(["turbo2", "turbo3", "turbo4"], run.cache_type_k)
    enabled  = false
    status   = "regressed"
    reason   = "turbo4, turbo3 and turbo2 keys cost Gemma 3 a KL divergence of 0.15, 0.59 and 2.1, and q8_0 keys 0.003"
    evidence = ["gemma3_2026-12-30", "smollm2_2026-12-30", "turboquant_qwen2_5"]
  }
}

# ---- Features. The first rule that matches decides: a feature's own, and then its groups'. With none, it is off.
# A rule with no status is untested. `jacquard qualify --to matrix.hcl` writes the verified ones.

bounds "approximate" { # docs/qualify.md gives the reasons
  max_kl_divergence       = 0.01
  min_top_token_agreement = 0.9
  max_perplexity_change   = 0.02
  min_needles_found       = 0.8
}

feature "tq4_mmq" {
  summary = "Multiply TQ4_1S weights as int8 in prefill, rotating the activations once"
  env     = "GGML_TQ_MMQ"
  bounds  = "approximate"

  param "min_batch" {
    summary = "The fewest tokens in a step that takes this path"
    default = 8
    min     = 1
  }
  param "centroid_bits" {
    summary = "The bits that the centroids are rounded to"
    default = 8
    values  = [7, 8]
  }
  # The matrix-unit variants have run only in software, never on their hardware. A rule
  # should name one only after `qualify --sweep` has passed it on that family.
  param "variant" {
    summary = "int8 dot products, or a matrix unit: int8 on CDNA (mfma) or RDNA 3 (wmma), binary16 on any (halves)"
    default = "portable"
    values  = ["portable", "mfma", "wmma", "halves"]
  }
  param "tile_rows" {
    summary = "The rows that a GPU's work group takes for 32 tokens; 256 needs mfma or wmma, and halves ignores it"
    default = 128
    values  = [64, 128, 256]
  }

  rule "zen4_avx512_llama_dense_tq4_f16_f16" {
    devices  = ["zen4"]
    backends = ["cpu"]
    models   = ["tq4"]
    when = (
      model.architecture == "llama" && model.experts == 0 &&
      run.cache_type_k == "f16" && run.cache_type_v == "f16" && device.arch == "avx512"
    )
    enabled  = true
    status   = "verified"
    evidence = "avx512_2026-12-29"
  }
  rule "zen3_avx2_llama_dense_tq4_f16_f16" {
    devices  = ["zen3"]
    backends = ["cpu"]
    models   = ["tq4"]
    when = (
      model.architecture == "llama" && model.experts == 0 &&
      run.cache_type_k == "f16" && run.cache_type_v == "f16" && device.arch == "avx2"
    )
    enabled  = true
    status   = "verified"
    evidence = "zen3_2026-12-30"
  }
  rule "cpu" {
    devices = ["cpu"]
    enabled = true
    reason  = "spares expanding the weights to floats"
  }
  rule "cdna2" {
    devices  = ["cdna2"]
    backends = ["hip"]
    enabled  = true
    status   = "reported"
    reason   = "2.19 times the prefill on an MI210"
    evidence = "turboquant_mi210"
  }
  rule "rdna2" {
    devices  = ["rdna2"]
    backends = ["hip"]
    enabled  = true
    status   = "reported"
    reason   = "4.68 times the prefill on a V620"
    evidence = "turboquant_v620"
  }
  rule "rdna3" {
    devices  = ["rdna3"]
    backends = ["hip"]
    enabled  = true
    status   = "reported"
    reason   = "3.34 times the prefill on an RX 7900 XTX"
    evidence = "turboquant_rx7900xtx"
  }
}

feature "spec_lookup" {
  summary     = "Guess a reply's next tokens from its text so far, and check them in one step"
  disable_env = "JACQUARD_DISABLE_SPEC_LOOKUP"

  rule "zen3_avx2_llama_dense" {
    devices  = ["zen3"]
    backends = ["cpu"]
    models   = ["dense"]
    when     = model.architecture == "llama" && device.arch == "avx2"
    enabled  = true
    status   = "verified"
    evidence = "zen3_2026-12-31"
  }
}
feature "spec_draft" {
  summary     = "Guess them with a small model, named by -md"
  disable_env = "JACQUARD_DISABLE_SPEC_DRAFT"
}
feature "spec_mtp" {
  summary     = "Guess them with the model's prediction layer, or the one that -md names"
  disable_env = "JACQUARD_DISABLE_SPEC_MTP"
}

group "speculation" {
  features = ["spec_lookup", "spec_draft", "spec_mtp"]

  rule "everywhere" {
    enabled = true
    reason  = "no token changes"
  }
}

feature "exact_prefill_batch" {
  summary     = "Run exact prefill in groups of tokens that cross no compressor's boundary"
  disable_env = "JACQUARD_DISABLE_EXACT_PREFILL_BATCH"

  param "width" {
    summary    = "The most tokens in a group; the batch and the back end's kernels may allow fewer"
    default    = 4
    min        = 1
    env        = "LUCE_MMVQ_MAX_NCOLS"
    engages    = true
    neutral    = 1
    zero_means = 8
  }

  rule "zen4_avx512_llama_dense" {
    devices  = ["zen4"]
    backends = ["cpu"]
    models   = ["dense"]
    when     = model.architecture == "llama" && device.arch == "avx512"
    enabled  = true
    status   = "verified"
    params   = { width = 4096 }
    evidence = "avx512_2026-12-29"
  }
  rule "zen3_avx2_llama_dense" {
    devices  = ["zen3"]
    backends = ["cpu"]
    models   = ["dense"]
    when     = model.architecture == "llama" && device.arch == "avx2"
    enabled  = true
    status   = "verified"
    params   = { width = 4096 }
    evidence = "zen3_2026-12-30"
  }
  rule "cpu" {
    devices = ["cpu"]
    enabled = true
    reason  = "CPU kernels give a token the same bits in a group of any width"
    params  = { width = 4096 }
  }
  rule "rdna3_5_deepseek4" {
    devices  = ["rdna3_5"]
    backends = ["hip"]
    when     = model.architecture == "deepseek4"
    enabled  = true
    status   = "reported"
    reason   = "17% less time for exact prefill on a Ryzen AI Max+ 395"
    evidence = "lucebox_strix_halo"
  }
}

feature "far_prefetch" {
  summary     = "Bring weights into the second-level cache well before decode reads them"
  disable_env = "JACQUARD_DISABLE_FAR_PREFETCH"

  param "distance" {
    summary = "How many bytes ahead, in a dense matrix"
    default = 16384
    min     = 64
    max     = 1048576
  }

  rule "zen4_avx512_qwen3_dense" {
    devices  = ["zen4"]
    backends = ["cpu"]
    models   = ["dense"]
    when     = model.architecture == "qwen3" && device.arch == "avx512"
    enabled  = true
    status   = "verified"
    params   = { distance = 16384 }
    evidence = "avx512_2026-12-29"
  }
  rule "zen4_avx512_qwen3moe_moe" {
    devices  = ["zen4"]
    backends = ["cpu"]
    models   = ["moe"]
    when     = model.architecture == "qwen3moe" && device.arch == "avx512"
    enabled  = true
    status   = "verified"
    evidence = "avx512_2026-12-29_2"
  }
  rule "zen4_avx512_llama_dense" {
    devices  = ["zen4"]
    backends = ["cpu"]
    models   = ["dense"]
    when     = model.architecture == "llama" && device.arch == "avx512"
    enabled  = true
    status   = "verified"
    evidence = "avx512_2026-12-29_3"
  }
  rule "avx512" {
    devices = ["avx512"]
    enabled = true
    reason  = "keeps more reads of memory in flight than a prefetch to the first-level cache can"
  }
}

feature "sparse_v" {
  summary = "Skip V rows whose attention weight is negligible"
  env     = "TURBO_SPARSE_V"
  bounds  = "approximate"

  param "threshold" {
    summary = "The share of the peak weight under which a row is skipped"
    default = 0.000001
    min     = 0
    max     = 0.01
  }

  rule "ice_lake_avx512" {
    devices  = ["ice_lake"]
    when     = device.arch == "avx512"
    enabled  = false
    status   = "regressed"
    reason   = "1% to 7% slower: too few rows are skipped to repay choosing them"
    evidence = "peerbench_ice_lake"
  }
  rule "apple_pre_m5" {
    devices = ["apple_pre_m5"]
    enabled = false
    reason  = "not measured on and off before M5"
  }
  rule "apple_tensor" {
    devices  = ["apple_tensor"]
    when     = run.quantized_v
    enabled  = true
    status   = "reported"
    reason   = "22.8% faster decode at 32k on an M5 Max"
    evidence = "turboquant_m5_max"
  }
  rule "nvidia_ampere_ada" {
    devices  = ["ampere", "ada"]
    enabled  = false
    status   = "regressed"
    reason   = "0.3% to 2.8% slower: the lanes of a warp diverge"
    evidence = "turboquant_rtx3090_4090"
  }
}

feature "sparse_v_tau" {
  summary     = "Read only a sample of the V rows that weigh far less than the peak"
  disable_env = "JACQUARD_DISABLE_SPARSE_V_TAU"
  off_env     = "TURBO_SPARSE_V"
  bounds      = "approximate"

  param "tau" {
    summary = "The share of the peak weight under which a row is left to chance"
    default = 0.05
    min     = 0
    max     = 1
    env     = "TURBO_SPARSE_V_TAU"
    engages = true
  }
  param "spread" {
    summary = "The peak counts as at most one part in this many of a head's total weight"
    default = 25
    min     = 1
  }
  param "sink" {
    summary = "How many of the first positions are never skipped"
    default = 4
    min     = 0
  }
  param "recent" {
    summary = "How many of the last positions are never skipped"
    default = 32
    min     = 0
  }

  rule "nvidia_iswa" {
    devices  = ["nvidia"]
    models   = ["iswa"]
    when     = run.quantized_v && model.architecture != "gpt-oss" # its sinks make it unlike Gemma
    enabled  = true
    status   = "reported"
    announce = true
    reason   = "kept needle retrieval on Gemma 4"
    evidence = "opencoti_rtx3090"
  }
  rule "zen3_avx2_gemma3_dense_iswa_f16_q8_0" {
    devices  = ["zen3"]
    backends = ["cpu"]
    models   = ["iswa"]
    when = (
      model.architecture == "gemma3" && model.experts == 0 &&
      run.cache_type_k == "f16" && run.cache_type_v == "q8_0" && device.arch == "avx2"
    )
    enabled  = true
    status   = "verified"
    announce = true
    evidence = "zen3_2026-12-30"
  }
  rule "zen3_avx2_gemma3_dense_iswa_q8_0_q8_0" {
    devices  = ["zen3"]
    backends = ["cpu"]
    models   = ["iswa"]
    when = (
      model.architecture == "gemma3" && model.experts == 0 &&
      run.cache_type_k == "q8_0" && run.cache_type_v == "q8_0" && device.arch == "avx2"
    )
    enabled  = true
    status   = "verified"
    announce = true
    evidence = "zen3_2026-12-30_2"
  }
}

# ---- Features for GPUs alone. The group gpu_fusions has the last two.

group "matrix_units" {
  features = ["half_product", "flash_attention"]

  rule "gpu" {
    backends = ["cuda", "hip", "metal", "vulkan"]
    when     = !device.emulated
    enabled  = true
    reason   = "never run on a GPU; guarded by checks"
  }
}

feature "half_product" {
  summary     = "Multiply weights as binary16 on the matrix unit, in prefill"
  disable_env = "JACQUARD_DISABLE_HALF_PRODUCT"
  bounds      = "approximate"
}
feature "flash_attention" {
  summary     = "Take attention's two products on the matrix unit, in prefill"
  disable_env = "JACQUARD_DISABLE_FLASH_ATTENTION"
  bounds      = "approximate"
}
feature "fuse_heads" {
  summary     = "Normalise, turn and store attention's inputs in one launch of a GPU"
  disable_env = "JACQUARD_DISABLE_FUSE_HEADS"
}
feature "fuse_attend_quantize" {
  summary     = "Quantise attention's result as a GPU joins its parts"
  disable_env = "JACQUARD_DISABLE_FUSE_ATTEND_QUANTIZE"
}

# ---- Fusions for any model.

group "llama_fusions" { # those that find work in a Llama
  features = [
    "fuse_norm_quantize", "fuse_qkv", "fuse_gate_up", "fuse_residual", "fuse_inplace_rope_pair",
    "fuse_kv_rope_fp8_store",
  ]

  rule "zen3_avx2_llama_dense" {
    devices  = ["zen3"]
    backends = ["cpu"]
    models   = ["dense"]
    when     = model.architecture == "llama" && device.arch == "avx2"
    enabled  = true
    status   = "verified"
    evidence = "zen3_2026-12-30"
  }
}

group "fusions" {
  features = ["fuse_norm_quantize", "fuse_qkv", "fuse_gate_up", "fuse_residual"]

  rule "cpu" {
    devices = ["cpu"]
    enabled = true
  }
}

# Each of these spares a GPU launches.
group "gpu_fusions" {
  features = ["fuse_norm_quantize", "fuse_qkv", "fuse_gate_up", "fuse_residual", "fuse_heads", "fuse_attend_quantize"]

  rule "gpu" {
    backends = ["cuda", "hip", "metal", "vulkan"]
    enabled  = true
  }
}

feature "fuse_norm_quantize" {
  summary     = "Normalise a row and quantise it in one pass"
  disable_env = "JACQUARD_DISABLE_FUSE_NORM_QUANTIZE"
}
feature "fuse_qkv" {
  summary     = "Compute the query, key and value products in one pass"
  disable_env = "JACQUARD_DISABLE_FUSE_QKV"
}

feature "fuse_gate_up" {
  summary     = "Compute the gate and up products and the activation in one pass"
  disable_env = "JACQUARD_DISABLE_FUSE_GATE_UP"

  rule "zen4_avx512_llama_dense" {
    devices  = ["zen4"]
    backends = ["cpu"]
    models   = ["dense"]
    when     = model.architecture == "llama" && device.arch == "avx512"
    enabled  = false
    status   = "regressed"
    reason   = "slower on SmolLM2-135M-Instruct.Q4_1.gguf"
    evidence = "avx512_2026-12-29"
  }
}

feature "fuse_residual" {
  summary     = "Add the residual as a product writes its result"
  disable_env = "JACQUARD_DISABLE_FUSE_RESIDUAL"
}

# ---- The fifteen fusions that ds4 made for DeepSeek-V4; docs/features.md describes them.
# Their gains are from an M4 Max. ds4 has long run them on M3, an M1 Ultra ran all together,
# and an M2 Ultra only two paths.

group "ds4_fusions" {
  features = [
    "fuse_inplace_rope_pair", "fuse_affine_rope_pair", "fuse_kv_rope_fp8_store", "fuse_attn_inverse_rope",
    "fuse_gathered_kv_stage", "fuse_persistent_zero_attn_mask", "fuse_compressor_pair_proj",
    "fuse_zero_prefix_prefill_mask_cache", "fuse_router_weights_batch", "fuse_hc_rms_scale_proj",
    "fuse_shared_kv_pad", "fuse_compressor_ape_add", "fuse_compressor_ratio4_pack",
    "fuse_compressor_ratio4_direct_pool", "fuse_output_hc_weights4",
  ]

  rule "cpu" {
    devices = ["cpu"]
    enabled = true
  }
  rule "m2" {
    devices = ["apple_pre_m5"]
    when    = device.family == "m2"
    enabled = true
  }
  rule "apple_pre_m5" {
    devices  = ["apple_pre_m5"]
    enabled  = true
    status   = "reported"
    evidence = "ds4_m4_max"
  }
}

group "ds4_fusions_for_m5" {
  features = [
    "fuse_inplace_rope_pair", "fuse_affine_rope_pair", "fuse_kv_rope_fp8_store", "fuse_attn_inverse_rope",
    "fuse_gathered_kv_stage", "fuse_persistent_zero_attn_mask", "fuse_compressor_pair_proj",
  ]

  rule "m5" {
    devices  = ["m5"]
    enabled  = true
    status   = "reported"
    evidence = "ds4_m5"
  }
}

group "ds4_fusions_not_for_m5" {
  features = [
    "fuse_zero_prefix_prefill_mask_cache", "fuse_router_weights_batch", "fuse_hc_rms_scale_proj",
    "fuse_shared_kv_pad", "fuse_compressor_ape_add", "fuse_compressor_ratio4_pack",
    "fuse_compressor_ratio4_direct_pool", "fuse_output_hc_weights4",
  ]

  rule "m5" {
    devices  = ["m5"]
    enabled  = false
    status   = "regressed"
    evidence = "ds4_m5"
  }
}

feature "fuse_inplace_rope_pair" {
  summary     = "Turn heads where they lie, and leave alone the elements that do not turn"
  disable_env = "DS4_METAL_DISABLE_INPLACE_ROPE_PAIR"
}
feature "fuse_affine_rope_pair" {
  summary     = "Derive RoPE's positions in the kernel, with no array of them"
  disable_env = "DS4_METAL_DISABLE_AFFINE_ROPE_PAIR"
}
feature "fuse_kv_rope_fp8_store" {
  summary     = "Turn a key, round it and write it to the cache in one pass"
  disable_env = "DS4_METAL_DISABLE_PRE_M5_KV_ROPE_FP8_FUSE"
}
feature "fuse_attn_inverse_rope" {
  summary     = "Complete split attention and turn its result back in one pass"
  disable_env = "DS4_METAL_DISABLE_PRE_M5_ATTN_INV_ROPE_FUSE"
}
feature "fuse_gathered_kv_stage" {
  summary     = "Attend to the window's rows and the compressed ones in one pass"
  disable_env = "DS4_METAL_DISABLE_GATHERED_KV_STAGE"
}
feature "fuse_persistent_zero_attn_mask" {
  summary     = "Keep one mask of zeros, and do not fill it for each token"
  disable_env = "DS4_METAL_DISABLE_PERSISTENT_ZERO_ATTN_MASK"
}
feature "fuse_compressor_pair_proj" {
  summary     = "Compute a pair of products in one pass; a compressor's go straight to its state"
  disable_env = ["DS4_METAL_DISABLE_COMPRESSOR_PAIR_PROJ", "DS4_METAL_DISABLE_COMPRESSOR_STORE_ONE"]
}
feature "fuse_zero_prefix_prefill_mask_cache" {
  summary     = "Build a prompt's mask once for each kind of layer"
  disable_env = "DS4_METAL_DISABLE_ZERO_PREFIX_PREFILL_MASK_CACHE"
}
feature "fuse_router_weights_batch" {
  summary     = "Gather the chosen experts' scores and make weights of them in one pass"
  disable_env = ["DS4_METAL_DISABLE_ROUTER_WEIGHTS_BATCH_FUSION", "DS4_METAL_DISABLE_ROUTER_SELECT_FUSION"]
}
feature "fuse_hc_rms_scale_proj" {
  summary     = "Apply a norm as a narrow product reads its input"
  disable_env = "DS4_METAL_DISABLE_HC_RMS_SCALE_PROJ"
}
feature "fuse_shared_kv_pad" {
  summary     = "Pad the last tile of rows once, for both keys and values"
  disable_env = "DS4_METAL_DISABLE_SHARED_KV_PAD"
}
feature "fuse_compressor_ape_add" {
  summary     = "Add a compressor's position bias straight from its table"
  disable_env = "DS4_METAL_DISABLE_COMPRESSOR_APE_ADD"
}
feature "fuse_compressor_ratio4_pack" {
  summary     = "Build a compressor's windows of values and scores together"
  disable_env = "DS4_METAL_DISABLE_COMPRESSOR_RATIO4_PACK_FUSION"
}
feature "fuse_compressor_ratio4_direct_pool" {
  summary     = "Pool a compressor's entries where they lie, with no window built"
  disable_env = "DS4_METAL_DISABLE_COMPRESSOR_RATIO4_DIRECT_POOL"
}
feature "fuse_output_hc_weights4" {
  summary     = "Make the output's stream weights in one pass"
  disable_env = "DS4_METAL_DISABLE_OUTPUT_HC_WEIGHTS4"
}
