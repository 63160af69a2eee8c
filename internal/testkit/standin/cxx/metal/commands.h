// Command buffers. Nothing runs until the wait, and commands that Metal may overlap run last first.
#pragma once
#include <cstring>
#include <functional>
#include <ranges>

#include "resources.h"

struct MTLSize { NSUInteger width, height, depth; };
struct NSRange { NSUInteger location, length; };

// Work is commands in batches, each of which waits for those before it.
struct Work : Object {
  std::vector<std::vector<std::function<bool()>>> batches;
  bool encoding = false;
  using Object::Object;
};

struct Encoder : Object {
  Work* work;
  bool ended = false;

  Encoder(const char* kind, Work* work) : Object(kind), work(work) {
    hold(work);
    work->encoding = true;
    work->batches.emplace_back();
  }
  void dealloc() override { expect(ended, "an encoder was released without endEncoding"); }
  bool open() { return expect(!ended, "an encoder was used after endEncoding"); }
  void end() {
    if (open()) ended = true, work->encoding = false;
  }

  // Returns where some bytes of a buffer are, and keeps it alive for the work.
  char* use(Object* object, NSUInteger offset, NSUInteger bytes, NSUInteger alignment) {
    auto* buffer = as<Buffer>(object, "a buffer");
    if (!buffer || !expect(offset < buffer->length && bytes <= buffer->length - offset, "a range lies outside its buffer") ||
        !expect(offset % alignment == 0 && bytes % alignment == 0, "a range is not aligned"))
      return nullptr;
    work->hold(buffer);
    return buffer->address + offset;
  }
};

struct BlitEncoder : Encoder {
  explicit BlitEncoder(Work* work) : Encoder("MTLBlitCommandEncoder", work) {}

  void copy(Object* source, NSUInteger source_offset, Object* target, NSUInteger target_offset, NSUInteger bytes) {
    char *from = use(source, source_offset, bytes, 4), *to = use(target, target_offset, bytes, 4);
    if (open() && from && to && expect(from + bytes <= to || to + bytes <= from, "a copy overlaps itself"))
      work->batches.back().push_back([=] { return memcpy(to, from, bytes) != nullptr; });
  }
  METHODS({"copyFromBuffer:sourceOffset:toBuffer:destinationOffset:size:", imp<&BlitEncoder::copy>}, {"endEncoding", imp<&Encoder::end>})
};

struct ComputeEncoder : Encoder {
  static constexpr size_t places = 31;
  bool concurrent;
  Pipeline* pipeline = nullptr;
  // A dispatch uses up what was bound, so that one cannot lean on another's by chance.
  std::array<void*, places> table{};
  std::vector<char> bytes;
  size_t bytes_at = places;

  ComputeEncoder(Work* work, bool concurrent) : Encoder("MTLComputeCommandEncoder", work), concurrent(concurrent) {}

  void set_pipeline(Object* state) {
    if ((pipeline = as<Pipeline>(state, "a pipeline"))) work->hold(pipeline);
  }
  void set_buffers(Object* const* buffers, const NSUInteger* offsets, NSRange range) {
    if (!expect(range.location + range.length <= places, "too many buffers")) return;
    for (NSUInteger i = 0; i < range.length; i++) table[range.location + i] = use(buffers[i], offsets[i], 0, 16);
  }
  void set_bytes(const char* data, NSUInteger length, NSUInteger index) {
    if (expect(length > 0 && length <= 4096 && index < places, "setBytes is out of range")) bytes.assign(data, data + length), bytes_at = index;
  }
  void barrier(NSUInteger scope) {
    if (open() && expect(concurrent && scope == 1, "a barrier is not one of buffers in a concurrent encoder")) work->batches.emplace_back();
  }

  void dispatch(MTLSize grid, MTLSize group) {
    if (!open() || !expect(pipeline, "a dispatch has no pipeline")) return;
    const standin::Kernel& k = *pipeline->kernel;
    auto fits = [](NSUInteger side) { return side > 0 && side <= 65535; };
    if (!expect(group.width == k.threads && group.height == 1 && group.depth == 1, k.name + ": the group is not of its size") ||
        !expect(fits(grid.width) && fits(grid.height) && fits(grid.depth), k.name + ": the grid is empty or too large") ||
        !expect(bytes.size() == 4 * k.params && (k.params == 0 || bytes_at == k.buffers), k.name + ": its parameters are not bound"))
      return;
    if (!concurrent) work->batches.emplace_back();
    work->batches.back().push_back([&k, grid, table = std::exchange(table, {}), bytes = std::exchange(bytes, {})]() mutable {
      if (k.params) table[k.buffers] = bytes.data();
      return machine().run(k, table.data(), {unsigned(grid.width), unsigned(grid.height), unsigned(grid.depth)});
    });
  }
  METHODS({"setComputePipelineState:", imp<&ComputeEncoder::set_pipeline>}, {"setBuffers:offsets:withRange:", imp<&ComputeEncoder::set_buffers>},
          {"setBytes:length:atIndex:", imp<&ComputeEncoder::set_bytes>}, {"memoryBarrierWithScope:", imp<&ComputeEncoder::barrier>},
          {"dispatchThreadgroups:threadsPerThreadgroup:", imp<&ComputeEncoder::dispatch>}, {"endEncoding", imp<&Encoder::end>})
};

struct CommandBuffer : Work {
  enum Status : NSUInteger { not_enqueued = 0, committed = 2, completed = 4, failed = 5 } state = not_enqueued;
  bool& lost;
  std::string reason;
  long code = 0;

  CommandBuffer(Object* queue, bool& lost) : Work("MTLCommandBuffer"), lost(lost) { hold(queue); }
  void dealloc() override {
    expect(state != committed, "a command buffer was never waited for");
    batches = decltype(batches)();
  }

  bool idle() { return expect(!encoding, "an encoder is still open") && expect(state == not_enqueued, "a command buffer is used only once"); }
  Object* blit() { return idle() && !machine().call_fails() ? (new BlitEncoder(this))->autorelease() : nullptr; }
  Object* compute(NSUInteger type) { return idle() && !machine().call_fails() ? (new ComputeEncoder(this, type == 1))->autorelease() : nullptr; }
  void commit() {
    if (idle()) state = committed;
  }
  void wait() {
    if (!expect(state != not_enqueued, "waiting for a command buffer that was not committed would never end") || state != committed) return;
    if (lost || machine().wait_fails()) {
      code = 4, reason = "Ignored (for causing prior/excessive GPU errors) (00000004:kIOGPUCommandBufferCallbackErrorSubmissionsIgnored)";
    }
    bool ends_early = !code && machine().wait_ends_early();
    if (ends_early) batches.resize(batches.size() / 2);
    for (auto& batch : batches)
      for (auto& command : batch | std::views::reverse)
        if (!code && !command()) code = 3, reason = "Caused GPU Address Fault Error (0000000b:kIOGPUCommandBufferCallbackErrorPageFault)";
    lost = code;
    if (ends_early && !lost) code = machine().number("ending_code"), reason = machine().setting("ending");
    state = code ? failed : completed;
  }
  NSUInteger status() { return state; }
  Object* problem() { return code ? error(reason, code) : nullptr; }
  METHODS({"blitCommandEncoder", imp<&CommandBuffer::blit>}, {"computeCommandEncoderWithDispatchType:", imp<&CommandBuffer::compute>},
          {"commit", imp<&CommandBuffer::commit>}, {"waitUntilCompleted", imp<&CommandBuffer::wait>},
          {"status", imp<&CommandBuffer::status>}, {"error", imp<&CommandBuffer::problem>})
};

struct Queue : Object {
  bool lost = false;
  explicit Queue(Object* device) : Object("MTLCommandQueue") { hold(device); }
  Object* command_buffer() { return machine().call_fails() ? nullptr : (new CommandBuffer(this, lost))->autorelease(); }
  METHODS({"commandBuffer", imp<&Queue::command_buffer>})
};
