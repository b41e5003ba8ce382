// The first of `readers` output cells that samples at or after an input cell. See resize_sources.
int first_reader(int cell) {
    int slope = max(sampling.x, 1);
    float estimate = (float(cell) * float(sampling.z) - float(sampling.y)) / float(slope);
    int first = corrected_quotient(cell * sampling.z - sampling.y + slope - 1, slope, estimate);
    return cell <= 0 ? 0 : cell >= sampling.w ? readers : clamp(first, 0, readers);
}

// The gradient of resizing one axis: the height if `upright` is 1, else the width.
T resize_backprop(ivec3 at) {
    ivec2 steps = take_part(at, parts);
    int batch = at.x, level = take_digit(batch, sampling.w), cell = upright == 1 ? level : at.y;
    int first = first_reader(cell - blends), end = min(first_reader(cell + 1), first + steps.y);
    T total = T(0);
    for (int i = first + steps.x; i < end; i++) {
        float share;
        ivec2 sources = resize_sources(i, sampling, share);
        float weight = blends == 0 ? 1.0 : sources.x == cell ? 1.0 - share : share;
        T change = dy(upright == 1 ? ivec3(batch * readers + i, at.yz) : ivec3(at.x, i, at.z));
        total += select(bvec4(sources.x == cell || sources.y == cell), change * weight, T(0));
    }
    return total;
}
