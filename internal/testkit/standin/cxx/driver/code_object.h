// Reads an AMD code object as ROCm does. HIP judges the chip by the ELF header's flags, and takes
// the arguments from the notes. The loader below it sees only the symbols in .symtab.
#pragma once
#include <elf.h>

#include <cstring>
#include <map>
#include <string>
#include <string_view>

namespace standin {

class CodeObject {
 public:
  // An object ends with its section headers.
  explicit CodeObject(const void* image) : start_(static_cast<const char*>(image)), header_(at<Elf64_Ehdr>(0)) {}
  std::string bytes() const { return {start_, size_t(header_.e_shoff + header_.e_shnum * header_.e_shentsize)}; }

  static bool is_one(const void* image) {
    constexpr int amdgpu = 224, hsa = 64;
    if (strncmp(static_cast<const char*>(image), ELFMAG, SELFMAG) != 0) return false;
    Elf64_Ehdr header = CodeObject(image).header_;
    return header.e_machine == amdgpu && header.e_ident[EI_OSABI] == hsa && header.e_type == ET_DYN;
  }

  // Generic targets came with version 6 of the format, and with HIP 6.4.
  bool runs_on(const std::string& chip, long hip_version) const {
    static const std::map<unsigned, std::string> chips = {
        {0x30, " gfx908 "}, {0x3f, " gfx90a "}, {0x4c, " gfx942 "}, {0x4f, " gfx950 "},
        {0x36, " gfx1030 "}, {0x41, " gfx1100 "}, {0x4a, " gfx1151 "}, {0x4e, " gfx1201 "},
        {0x53, " gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036 "},
        {0x54, " gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 "},
        {0x59, " gfx1200 gfx1201 "},
    };
    auto found = chips.find(header_.e_flags & 0xff);
    if (found == chips.end() || found->second.find(" " + chip + " ") == std::string::npos) return false;
    bool sixth = header_.e_ident[EI_ABIVERSION] == 4, generic = found->second.size() > chip.size() + 2;
    return (!sixth || hip_version >= 60400000) && generic == (sixth && header_.e_flags >> 24 > 0);
  }

  bool defines(const std::string& name, unsigned type) const {
    for (unsigned i = 0; i < header_.e_shnum; i++) {
      Elf64_Shdr table = section(i);
      for (size_t offset = 0; table.sh_type == SHT_SYMTAB && offset < table.sh_size; offset += sizeof(Elf64_Sym)) {
        auto symbol = at<Elf64_Sym>(table.sh_offset + offset);
        bool visible = ELF64_ST_BIND(symbol.st_info) != STB_LOCAL && symbol.st_shndx != SHN_UNDEF;
        if (visible && ELF64_ST_TYPE(symbol.st_info) == type && name == start_ + section(table.sh_link).sh_offset + symbol.st_name) return true;
      }
    }
    return false;
  }

  // Returns a number from the notes, or -1. They are MessagePack, and describe our one kernel.
  long noted(const std::string& key) const {
    for (unsigned i = 0; i < header_.e_shnum; i++) {
      if (section(i).sh_type != SHT_NOTE) continue;
      std::string_view notes(start_ + section(i).sh_offset, section(i).sh_size);
      size_t place = notes.find(char(0xa0 + key.size()) + key);
      if (place == notes.npos) continue;
      auto* value = reinterpret_cast<const unsigned char*>(notes.data() + place + 1 + key.size());
      if (value[0] < 0x80) return value[0];
      if (value[0] == 0xcc) return value[1];
      if (value[0] == 0xcd) return value[1] << 8 | value[2];
    }
    return -1;
  }

 private:
  template <class T>
  T at(size_t offset) const {
    T value;
    memcpy(&value, start_ + offset, sizeof value);
    return value;
  }
  Elf64_Shdr section(unsigned i) const { return at<Elf64_Shdr>(header_.e_shoff + i * header_.e_shentsize); }

  const char* start_;
  Elf64_Ehdr header_;
};

}  // namespace standin
