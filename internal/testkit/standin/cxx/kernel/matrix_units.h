// Where matrix instructions keep each element, for D[i][j] = C[i][j] + the sum over k of A[i][k] × B[k][j].
// A test holds these to what the vendors publish, so they owe nothing to the kernels.
#pragma once

namespace standin {

struct Element {
  unsigned row, column;
};

// a and b give the element in a slot of a lane's registers, be that a byte or a half, and d that in one of its registers.
template <unsigned Depth>
struct Mfma {
  static constexpr unsigned lanes = 64, depth = Depth, a_slots = Depth / 4, b_slots = a_slots, results = 4;
  static constexpr Element a(unsigned lane, unsigned slot) { return {lane % 16, lane / 16 * a_slots + slot}; }
  static constexpr Element b(unsigned lane, unsigned slot) { return {lane / 16 * b_slots + slot, lane % 16}; }
  static constexpr Element d(unsigned lane, unsigned result) { return {lane / 16 * 4 + result, lane % 16}; }
};

// On RDNA 3 the two halves of a wave hold the same operands.
struct Wmma {
  static constexpr unsigned lanes = 32, depth = 16, a_slots = 16, b_slots = 16, results = 8;
  static constexpr Element a(unsigned lane, unsigned slot) { return {lane % 16, slot}; }
  static constexpr Element b(unsigned lane, unsigned slot) { return {slot, lane % 16}; }
  static constexpr Element d(unsigned lane, unsigned result) { return {2 * result + lane / 16, lane % 16}; }
};

// This is RDNA 4's for halves.
struct Wmma4 {
  static constexpr unsigned lanes = 32, depth = 16, a_slots = 8, b_slots = 8, results = 8;
  static constexpr Element a(unsigned lane, unsigned slot) { return {lane % 16, slot / 4 * 8 + lane / 16 * 4 + slot % 4}; }
  static constexpr Element b(unsigned lane, unsigned slot) { return {a(lane, slot).column, lane % 16}; }
  static constexpr Element d(unsigned lane, unsigned result) { return {lane / 16 * 8 + result, lane % 16}; }
};

// These are the formulas of "Matrix Fragments for mma.m16n8k16 with floating point type", in the PTX ISA.
struct Mma {
  static constexpr unsigned lanes = 32, depth = 16, a_slots = 8, b_slots = 4, results = 4;
  static constexpr Element a(unsigned lane, unsigned i) { return {lane / 4 + (i < 2 || (i >= 4 && i < 6) ? 0 : 8), lane % 4 * 2 + i % 2 + (i < 4 ? 0 : 8)}; }
  static constexpr Element b(unsigned lane, unsigned i) { return {lane % 4 * 2 + i % 2 + (i < 2 ? 0 : 8), lane / 4}; }
  static constexpr Element d(unsigned lane, unsigned i) { return {lane / 4 + (i < 2 ? 0 : 8), lane % 4 * 2 + i % 2}; }
};

// Metal does not say where a SIMD group's matrices lie, so this is an order that no kernel would guess.
struct Simdgroup {
  static constexpr unsigned lanes = 32, depth = 8, a_slots = 2, b_slots = 2, results = 2;
  static constexpr Element d(unsigned lane, unsigned i) { return {(lane * 3 + i) % 8, lane / 8 * 2 + i}; }
  static constexpr auto a = d, b = d;
};

// Wrong layouts, to show that the tests of a kernel would notice one.
template <class Unit>
struct OtherDepths : Unit {
  static constexpr Element a(unsigned lane, unsigned slot) { return Unit::a(lane, slot ^ 1); }
};

template <class Unit>
struct Transposed : Unit {
  static constexpr Element d(unsigned lane, unsigned result) { return {Unit::d(lane, result).column, Unit::d(lane, result).row}; }
};

template <class Unit>
using AsDocumented = Unit;

}  // namespace standin
