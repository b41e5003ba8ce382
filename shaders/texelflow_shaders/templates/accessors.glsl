// Further ways for a pass to read an input, on top of $x(ivec3(plane, row, texel)).

// One element, by (plane, row, column).
$S ${x}_value(ivec3 at) { return lane($x(ivec3(at.xy, at.z >> LANE_BITS)), at.z & (LANES - 1)); }

// A texel, by a row number that runs on through the planes.
$T ${x}_row(int row, int texel) {
    int within = take_axis(row, ${x}_shape.y);
    return $x(ivec3(row, within, texel));
}

// One element, by its row-major position.
$S ${x}_flat(int position) {
    int column = take_digit(position, ${x}_shape.z);
    return lane(${x}_row(position, column >> LANE_BITS), column & (LANES - 1));
}

// A texel's worth of columns from (plane, row, column) on. Unless `shifted`, a texel starts there.
$T ${x}_from(ivec3 at, bool shifted) {
    ivec3 first = ivec3(at.xy, at.z >> LANE_BITS);
    if (LANES == 1 || !shifted) return $x(first);
    $T low = $x(first), high = $x(first + ivec3(0, 0, 1));
    bvec4 by_two = bvec4((at.z & 2) != 0);
    $T head = select(by_two, $T(low.zw, high.xy), low);
    return select(bvec4((at.z & 1) != 0), $T(head.yzw, by_two.x ? high.z : high.x), head);
}

// An element for each lane.
$T ${x}_gather(ivec4 planes, ivec4 rows, ivec4 columns) {
    $T texel = $T(0);
    EACH_LANES(i, texel[i] = ${x}_value(ivec3(planes[i], rows[i], columns[i]));)
    return texel;
}

$T ${x}_gather_flat(ivec4 positions) {
    $T texel = $T(0);
    EACH_LANES(i, texel[i] = ${x}_flat(positions[i]);)
    return texel;
}
