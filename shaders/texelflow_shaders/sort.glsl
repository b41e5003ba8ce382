// A stable merge sort of int32 keys. Each plane of `pairs` is one sequence: its first row holds the
// keys, and its second their first positions. Sorted runs lie side by side in the columns.

const int LARGEST_KEY = 0x7fffffff;

// Keys in the order of the elements, with NaN as the largest and both zeros equal.
ivec4 ascending_key(ivec4 x) { return x; }
ivec4 ascending_key(vec4 x) {
    ivec4 size = magnitude_bits(x);
    return select(is_nan(x), ivec4(LARGEST_KEY), select(has_sign_bit(x), -size, size));
}
ivec4 descending_key(ivec4 x) { return ~x; }
ivec4 descending_key(vec4 x) { return ~ascending_key(x); }

// A fragment writes both rows, or with a TILE of 1 only its own.
void write_pair(int row, ivec4 keys, ivec4 positions, out ivec4 tile[TILE]) {
    tile[TILE - 1] = positions;
    if (row == 0) tile[0] = keys;
}

// A function of its own, since ANGLE refuses a macro that expands to as much as RUN * RUN of these.
int rank_in_run(int keys[RUN], int key, int position) {
    int rank = 0;
    EACH_RUN(j, rank += int(j < position ? keys[j] <= key : keys[j] < key);)
    return rank;
}

// Ranks each RUN elements of a row of x by KEY, and keeps the first `kept` of them.
void first_runs(ivec3 at, out T tile[TILE]) {
    int run = at.z * LANES;
    ivec4 wanted = take_digit(run, kept) + columns_of(0), chosen = ivec4(0), positions = ivec4(0);
    int keys[RUN];
    EACH_RUN_TEXELS(t,
        int texel = run * RUN_TEXELS + t;
        // Padding comes last, since it loses every tie.
        bvec4 live = live_lanes(texel, x_shape.z);
        ivec4 key = select(live, KEY(x_row(at.x, texel)), ivec4(LARGEST_KEY));
        EACH_LANES(i, keys[t * LANES + i] = key[i];)
    )
    EACH_RUN(i,
        bvec4 hit = equal(wanted, ivec4(rank_in_run(keys, keys[i], i)));
        chosen = select(hit, ivec4(keys[i]), chosen);
        positions = select(hit, ivec4(run * RUN + i), positions);
    )
    write_pair(at.y, chosen, positions, tile);
}

int pop_lane(bool from_left, inout ivec4 left, inout ivec4 right) {
    int popped = from_left ? left.x : right.x;
    left = select(bvec4(from_left), left.yzww, left);
    right = select(bvec4(from_left), right, right.yzww);
    return popped;
}

// The three ends of the two runs that an output column merges, and its rank in their merger.
ivec4 runs_at(int column) {
    int rank = take_digit(column, kept);
    return ivec4(min((2 * column + ivec3(0, 1, 2)) * given, pairs_shape.z), rank);
}

// The left run's first column that is not among those before the rank. It lies `within` these.
int split_of(int plane, ivec4 edges, ivec2 within) {
    int low = max(within.x, max(edges.x, edges.x + edges.w - (edges.z - edges.y)));
    int high = min(within.y, min(edges.x + edges.w, edges.y));
    while (low < high) {
        int middle = (low + high) >> 1, rival = edges.x + edges.y + edges.w - 1 - middle;
        bool taken = pairs_value(ivec3(plane, 0, middle)) <= pairs_value(ivec3(plane, 0, rival));
        low = taken ? middle + 1 : low;
        high = taken ? high : middle;
    }
    return low;
}

// The split at every GUIDED-th column, so that the other searches are short, however long the runs.
int merge_guides(ivec3 at) { return split_of(at.x, runs_at(at.z * GUIDED), ivec2(0, LARGEST_KEY)); }

// Merges neighbouring runs of `given` columns, and keeps the first `kept` of each merger. A binary
// search finds how much of either run precedes this texel, whose lanes are then merged one by one.
void merge_runs(ivec3 at, out T tile[TILE]) {
    ivec4 edges = runs_at(at.z * LANES);
    ivec2 within = ivec2(0, LARGEST_KEY);
#if GUIDED
    int guide = at.z * LANES, past = take_digit(guide, GUIDED);
    within = guides_value(ivec3(at.x, 0, guide)) + ivec2(0, past);
#endif
    int low = split_of(at.x, edges, within);
    ivec2 next = ivec2(low, edges.x + edges.y + edges.w - low);
    ivec4 left = pairs_from(ivec3(at.x, 0, next.x), true);
    ivec4 right = pairs_from(ivec3(at.x, 0, next.y), true);
    ivec4 left_positions = pairs_from(ivec3(at.x, 1, next.x), true);
    ivec4 right_positions = pairs_from(ivec3(at.x, 1, next.y), true);
    ivec4 keys = ivec4(0), positions = ivec4(0);
    EACH_LANES(i,
        bool from_left = next.y >= edges.z || (next.x < edges.y && left.x <= right.x);
        keys[i] = pop_lane(from_left, left, right);
        positions[i] = pop_lane(from_left, left_positions, right_positions);
        next += ivec2(from_left, !from_left);
    )
    write_pair(at.y, keys, positions, tile);
}

ivec4 sorted_positions(ivec3 at) { return pairs(ivec3(at.x * out_shape.y + at.y, 1, at.z)); }

// For each key, how many elements in a row of `sequence` go before it, found one bit at a time.
ivec4 count_before(ivec2 row, ivec4 keys, bool after_equals) {
    ivec4 count = ivec4(0);
    for (int stride = first_stride; stride > 0; stride >>= 1) {
        ivec4 trial = count + stride;
        ivec4 last = ascending_key(sequence_gather(ivec4(row.x), ivec4(row.y), trial - 1));
        bvec4 before = either(lessThan(last, keys), both(bvec4(after_equals), equal(last, keys)));
        count = select(both(before, in_range(trial - 1, sequence_shape.z)), trial, count);
    }
    return count;
}

ivec4 search_sorted(ivec3 at) {
    return count_before(at.xy, ascending_key(values(at)), after_equals == 1);
}
