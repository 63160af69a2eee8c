// The step that is running: one sequence's next tokens. It lies in device memory,
// so that a recording serves every position.

input uint step_words;

// A domain is one of these, or else the number of positions in a block.
#define PER_TOKEN 0u
#define PER_OUTPUT 0xffffffffu

uint step_position() { return step_words[0]; }
uint step_tokens() { return step_words[1]; }
uint step_outputs() { return step_words[2]; }
uint step_token(uint index) { return step_words[4u + index]; }
// The mask: the position after the last that the token at a position sees.
uint sees_to(uint position) { return step_words[step_words[3] + position]; }

// A state's buffer has the pages of all sequences. A table, which starts at some word of the step, lists this one's.
// A page has PAGE_ROWS rows of each head, and after ring_rows the rows go round.
#define PAGE_ROWS 64u
uint page_of(uint table, uint ring_rows, uint row) { return step_words[table + row % ring_rows / PAGE_ROWS]; }
uint paged_row(uint table, uint ring_rows, uint heads, uint head, uint row) {
  return (page_of(table, ring_rows, row) * heads + head) * PAGE_ROWS + row % PAGE_ROWS;
}

uint rows_of(uint domain) {
  if (domain == PER_TOKEN) return step_tokens();
  if (domain == PER_OUTPUT) return step_outputs();
  return (step_position() + step_tokens()) / domain - step_position() / domain;
}

// token_of is the index in the step of the token that a row stands for.
uint token_of(uint domain, uint row) { return domain == PER_OUTPUT ? step_tokens() - step_outputs() + row : row; }

// place_of is a row's position, or its block's number.
uint place_of(uint domain, uint row) {
  if (domain == PER_TOKEN || domain == PER_OUTPUT) return step_position() + token_of(domain, row);
  return step_position() / domain + row;
}

uint global_x() { return group_x() * THREADS + thread_id(); }
