T dilate(ivec3 at) {
    ivec2 steps = take_part(at, parts);
    ivec3 corner = take_corner(at);
    ivec4 bases = ivec4(1, window_size), tap = counter_at(steps.x, bases);
    T largest = T(identity);
    for (int i = steps.x; i < steps.y; i++) {
        ivec3 cell = corner + tap.yzw * dilations;
        T sum = x(cell_position(at.x, cell, at.z, input_size)) + b(ivec3(tap.zw, at.z));
        largest = select(bvec4(within(cell, input_size)), op_maximum(largest, sum), largest);
        tap = counted_on(tap, bases);
    }
    return largest;
}

// The sum of dy over the windows that this tap won. `bases` counts the batch and the windows.
T dilation_backprop_filter(ivec3 at) {
    ivec2 steps = take_part(at, parts);
    ivec3 offset = ivec3(0, at.xy) * dilations - before;
    ivec4 turn = counter_at(steps.x, bases);
    T total = T(0);
    for (int i = steps.x; i < steps.y; i++) {
        ivec3 cell = turn.yzw * strides + offset;
        ivec3 from = cell_position(turn.x, turn.yzw, at.z, output_size);
        int number = within(cell, input_size) ? cell_number(cell, input_size) : -1;
        total += select(equal(winners(from), ivec4(number)), dy(from), T(0));
        turn = counted_on(turn, bases);
    }
    return total;
}
