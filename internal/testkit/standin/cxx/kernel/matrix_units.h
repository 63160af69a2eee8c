// Where AMD's matrix instructions keep each element, for D[i][j] = C[i][j] + the sum over k of A[i][k] × B[k][j].
// A test holds these to what AMD's Matrix Instruction Calculator prints, so they owe nothing to the kernels.
#pragma once

namespace standin {

struct Element {
  unsigned row, column;
};

// a and b give the element in a byte of a lane's registers, and d that in one of its registers.
template <unsigned Depth>
struct Mfma {
  static constexpr unsigned lanes = 64, depth = Depth, bytes = Depth / 4, results = 4;
  static constexpr Element a(unsigned lane, unsigned byte) { return {lane % 16, lane / 16 * bytes + byte}; }
  static constexpr Element b(unsigned lane, unsigned byte) { return {lane / 16 * bytes + byte, lane % 16}; }
  static constexpr Element d(unsigned lane, unsigned result) { return {lane / 16 * 4 + result, lane % 16}; }
};

// The two halves of a wave hold the same operands.
struct Wmma {
  static constexpr unsigned lanes = 32, depth = 16, bytes = 16, results = 8;
  static constexpr Element a(unsigned lane, unsigned byte) { return {lane % 16, byte}; }
  static constexpr Element b(unsigned lane, unsigned byte) { return {byte, lane % 16}; }
  static constexpr Element d(unsigned lane, unsigned result) { return {2 * result + lane / 16, lane % 16}; }
};

// Wrong layouts, to show that the tests of a kernel would notice one.
template <class Unit>
struct OtherDepths : Unit {
  static constexpr Element a(unsigned lane, unsigned byte) { return Unit::a(lane, byte ^ 1); }
};

template <class Unit>
struct Transposed : Unit {
  static constexpr Element d(unsigned lane, unsigned result) { return {Unit::d(lane, result).column, Unit::d(lane, result).row}; }
};

template <class Unit>
using AsDocumented = Unit;

// Places has each operand's place among the bytes of all lanes.
template <class Unit>
struct Places {
  unsigned short a[16][Unit::depth] = {}, b[16][Unit::depth] = {};
  constexpr Places() {
    for (unsigned place = 0; place < Unit::lanes * Unit::bytes; place++) {
      Element in_a = Unit::a(place / Unit::bytes, place % Unit::bytes), in_b = Unit::b(place / Unit::bytes, place % Unit::bytes);
      a[in_a.row][in_a.column] = b[in_b.column][in_b.row] = place;
    }
  }
};

}  // namespace standin
