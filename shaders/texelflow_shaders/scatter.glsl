// Sums by segment, over entries in the order of their ids, taken in blocks of BLOCK. A block's
// tail is its share of the segment that it ends in, so a segment is a row of tails and then part of
// one block. No sum ever holds a term of another segment.
//
// `at` is (segment or block, row within an entry, texel). An entry is `inner` whole rows of x, or
// without WHOLE_ROWS one element.

// Each run of 2^`shift` entries gets segments of its own, and one more for ids out of range.
ivec4 ids_by_run(ivec3 at) {
    ivec4 own = ids(at);
    return (columns_of(at.z) >> shift) * (count + 1) + select(in_range(own, count), own, ivec4(count));
}

ivec4 segment_starts(ivec3 at) { return count_before(ivec2(0), columns_of(at.z), false); }

int segment_start(int segment) { return starts_value(ivec3(0, 0, segment)); }

// Where the segment that a block ends in starts; past the block if that id is out of range.
int tail_start(int block) {
    int end = (block + 1) * BLOCK, id = pairs_value(ivec3(0, 0, end - 1));
    return in_range(id, starts_shape.z - 1) ? segment_start(id) : end;
}

T sum_of_entries(ivec3 at, int first, int end) {
    T total = T(0);
    for (int i = first; i < end; i++) {
        int entry = pairs_value(ivec3(0, 1, i));
        total += WHOLE_ROWS == 1 ? x_row(entry * inner + at.y, at.z) : T(x_flat(entry));
    }
    return total;
}

// Up to BLOCK tails from block at.x back to entry `first`. Each already sums `reach` blocks.
T sum_of_tails(ivec3 at, int first) {
    T total = T(0);
    for (int i = 0; i < BLOCK && (at.x + 1) * BLOCK > first; i++) {
        total += tails(at);
        at.x = max(at.x - reach, -1);
    }
    return total;
}

T block_tails(ivec3 at) {
    return sum_of_entries(at, max(tail_start(at.x), at.x * BLOCK), (at.x + 1) * BLOCK);
}

T longer_tails(ivec3 at) { return sum_of_tails(at, tail_start(at.x)); }

T segment_total(ivec3 at) {
    int first = segment_start(at.x), end = segment_start(at.x + 1);
    int blocks = int(uint(end) / uint(BLOCK));
    return sum_of_tails(ivec3(blocks - 1, at.yz), first)
        + sum_of_entries(at, max(first, blocks * BLOCK), end);
}

T segment_rows(ivec3 at) {
    int segment = at.x * out_shape.y + at.y, within = take_digit(segment, inner);
    return segment_total(ivec3(segment, within, at.z));
}

S segment_elements(ivec3 at) { return segment_total(ivec3(at.z, 0, 0)).x; }
