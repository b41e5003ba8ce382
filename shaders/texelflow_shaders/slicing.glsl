// Where a part that starts at span.x and is span.y long holds the output's `at`, in columns.
// Joined along planes, a step is `inner` planes, and `group` counts the axes before that one.
ivec3 within_part(ivec3 at, int group, ivec2 span) {
    at.x += group * (span.y - total) * inner;
    return ivec3(at.xy, at.z * LANES) - span.x * direction;
}

// Joins a to d, as many as COUNT, along `direction`. Each covers all from its start on.
T concat(ivec3 at) {
    int group = at.x;
    take_axis(group, inner);
    int plane = take_axis(group, total);
    ivec4 position = direction.z == 1 ? columns_of(at.z) : ivec4(direction.y == 1 ? at.y : plane);
    group = direction.x == 0 ? 0 : group;
    T y = a_from(within_part(at, group, spans[0]), false);
    T next = b_from(within_part(at, group, spans[1]), SHIFTED == 1);
    y = select(lessThan(position, ivec4(spans[1].x)), y, next);
#if COUNT > 2
    next = c_from(within_part(at, group, spans[2]), SHIFTED == 1);
    y = select(lessThan(position, ivec4(spans[2].x)), y, next);
#endif
#if COUNT > 3
    next = d_from(within_part(at, group, spans[3]), SHIFTED == 1);
    y = select(lessThan(position, ivec4(spans[3].x)), y, next);
#endif
    return y;
}

// a and then b, along a new first axis. `second` is where b starts: a plane, or else a row.
T stack_two(ivec3 at) {
    bool first = at.x < second.x || at.y < second.y;
    at.xy -= first ? ivec2(0) : second;
    return first ? a(at) : b(at);
}
