bvec4 outscores(vec4 a, vec4 b) {
    return both(either(greaterThan(a, b), is_nan(a)), not(is_nan(b)));
}
bvec4 outscores(ivec4 a, ivec4 b) { return greaterThan(a, b); }

// The number of each window's first cell with the highest score, or `identity` if it has no cell.
// With FILTERED, a cell's score is its sum with the filter b. A window that is SPLIT into parts
// comes with its `best` score, and the parts that fall short of that give `identity`.
T find_winners(ivec3 at) {
    ivec2 steps = take_part(at, parts);
    ivec3 own = at, corner = take_corner(at);
    ivec4 bases = ivec4(1, window_size), tap = counter_at(steps.x, bases);
    SCORE highest = SCORE(0);
    T first = T(identity);
    for (int i = steps.x; i < steps.y; i++) {
        ivec3 cell = corner + tap.yzw * dilations;
        SCORE score = x(cell_position(at.x, cell, at.z, input_size));
#if FILTERED
        score += b(ivec3(tap.zw, at.z));
#endif
        bvec4 leads = either(equal(first, T(identity)), outscores(score, highest));
        leads = both(leads, bvec4(within(cell, input_size)));
        highest = select(leads, score, highest);
        first = select(leads, T(cell_number(cell, input_size)), first);
        tap = counted_on(tap, bases);
    }
#if SPLIT
    first = select(outscores(best(own), highest), T(identity), first);
#endif
    return first;
}

// From winners to positions among elements. An image has `planes` planes, and `cells` cells.
T winner_positions(ivec3 at) {
    T cell = winners(at);
    T position = (quotient(at.x, planes) * batch_step + cell) * out_shape.z + columns_of(at.z);
    return select(in_range(cell, cells), position, T(-1));
}

// What a cell gets from dy: an equal share of each of its windows, or all of those that it won.
T pool_backprop(ivec3 at) {
    ivec2 steps = take_part(at, parts);
    ivec3 cell = take_cell(at), tap, first_place;
    ivec4 bases = ivec4(1, windows_over(cell, 1, tap, first_place));
    steps.y = min(steps.y, bases.y * bases.z * bases.w);
    ivec4 turn = counter_at(steps.x, max(bases, 1));
    T total = T(0);
    for (int i = steps.x; i < steps.y; i++) {
        ivec3 place = first_place - turn.yzw * dilations;
        ivec3 from = cell_position(at.x, place, at.z, output_size);
#if AVERAGE
        total += dy(from) / float(real_cells(place * strides - before));
#else
        total += select(equal(winners(from), ivec4(cell_number(cell, input_size))), dy(from), T(0));
#endif
        turn = counted_on(turn, bases);
    }
    return total;
}
