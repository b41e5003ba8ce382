// Lanes, selection and index arithmetic.
//
// All code works on vec4 and ivec4. Packed, LANES is 4. Unpacked it is 1: the other three lanes are
// padding that is never stored, so the compiler drops their arithmetic.

// The only safe way to discard a value: a product with 0 keeps NaN, and makes it from infinity.
vec4 select(bvec4 which, vec4 yes, vec4 no) { return mix(no, yes, which); }
ivec4 select(bvec4 which, ivec4 yes, ivec4 no) {
    return ivec4(which.x ? yes.x : no.x, which.y ? yes.y : no.y,
                 which.z ? yes.z : no.z, which.w ? yes.w : no.w);
}

bvec4 both(bvec4 a, bvec4 b) { return bvec4(a.x && b.x, a.y && b.y, a.z && b.z, a.w && b.w); }
bvec4 either(bvec4 a, bvec4 b) { return bvec4(a.x || b.x, a.y || b.y, a.z || b.z, a.w || b.w); }

float lane(vec4 v, int i) { return i < 2 ? (i == 0 ? v.x : v.y) : (i == 2 ? v.z : v.w); }
int lane(ivec4 v, int i) { return i < 2 ? (i == 0 ? v.x : v.y) : (i == 2 ? v.z : v.w); }

// The same value, but the compiler cannot know: it would fold (x + y) - y, or x - x, otherwise.
vec4 opaque(vec4 v) { return intBitsToFloat(floatBitsToInt(v) ^ runtime_zero); }
ivec4 opaque(ivec4 v) { return v; }

bool in_range(int i, int length) { return uint(i) < uint(length); }
bvec4 in_range(ivec4 i, int length) { return lessThan(uvec4(i), uvec4(length)); }

// The column of each lane of a texel.
ivec4 columns_of(int texel) { return texel * LANES + ivec4(0, 1, 2, 3); }

// The lanes of a texel that hold elements, in a row of this many columns.
bvec4 live_lanes(int texel, int columns) {
    return both(lessThan(columns_of(texel), ivec4(columns)), lessThan(columns_of(0), ivec4(LANES)));
}

// The quotient (n / d, rounded down) of an n that may have wrapped round, given a float estimate of
// it. Software drivers divide integers slowly. The estimate may be up to 2^19 off, as long as that
// times d fits an int: the remainder is then exact. Its float quotient is within 2^-20 relative
// on any GPU, so within 1 / 2, which leaves q at most 1 off for the last line.
int corrected_quotient(int n, int d, float estimate) {
    int q = int(estimate);
    q += int(floor(float(n - q * d) * (1.0 / float(d))));
    int rest = n - q * d;
    return q + int(rest >= d) - int(rest < 0);
}

// n / d rounded down, for 0 < d <= 2^30 and |n| <= 2^30. The estimate is within 2^10 / d + 1.
int quotient(int n, int d) { return corrected_quotient(n, d, float(n) * (1.0 / float(d))); }
ivec4 quotient(ivec4 n, int d) {
    return ivec4(quotient(n.x, d), quotient(n.y, d), quotient(n.z, d), quotient(n.w, d));
}

// Splits the last digit off a mixed-radix number: returns n % base, and leaves n / base in n.
int take_digit(inout int n, int base) {
    int whole = n;
    n = quotient(n, base);
    return whole - n * base;
}
ivec4 take_digit(inout ivec4 n, int base) {
    ivec4 whole = n;
    n = quotient(n, base);
    return whole - n * base;
}

// The same for the number of a row or a plane of any tensor in this pass, or of a position in its
// output. SMALL says that those are below 2^20, where a float quotient is exact on any GPU.
int take_axis(inout int n, int base) {
#if SMALL
    int whole = n;
    n = int((float(n) + 0.5) * (1.0 / float(base)));
    return whole - n * base;
#else
    return take_digit(n, base);
#endif
}

// A four-digit counter with these bases, which lets one loop stand for four nested ones.
ivec4 counter_at(int n, ivec4 bases) {
    int w = take_digit(n, bases.w), z = take_digit(n, bases.z), y = take_digit(n, bases.y);
    return ivec4(n, y, z, w);
}
ivec4 counted_on(ivec4 digits, ivec4 bases) {
    digits.w++;
    digits.z += int(digits.w == bases.w);
    digits.y += int(digits.z == bases.z);
    digits.x += int(digits.y == bases.y);
    return select(equal(digits, bases), ivec4(0), digits);
}

// A long loop is cut into parts that lie along a new first axis. Gives the steps [first, last) of
// the part at `at`, and takes that axis off `at`. `parts` is (planes, steps) of one, and all steps.
// Unless IN_PARTS, there is one part: all fragments then count alike, which a GPU does in scalar units.
// Those past the output's end are `idle`, and get no steps. That also keeps AMD's driver from
// compiling the shader again for each length of the loop.
ivec2 take_part(inout ivec3 at, ivec3 parts) {
    if (IN_PARTS == 0) return ivec2(0, idle ? 0 : parts.z);
    int part = at.x;
    at.x = take_axis(part, parts.x);
    return ivec2(part * parts.y, idle ? 0 : min((part + 1) * parts.y, parts.z));
}

// y, or the NaN CUT_SHORT if llvmpipe has spent the shader's budget: it then ends each loop at once.
ivec4 unless_cut_short(ivec4 y) {
    int rounds = 0;
    while (rounds < 3 + runtime_zero) rounds++;
    return select(bvec4(rounds == 3), y, ivec4(CUT_SHORT | runtime_zero));
}
vec4 unless_cut_short(vec4 y) { return intBitsToFloat(unless_cut_short(floatBitsToInt(y))); }

// A stored tensor's word holds log2 of its tile in 3 bits, log2 of its texture's width in 5, a bit for
// each of its three axes that is longer than 1, a bit for `gapless`, and its texture's height.

// (rows from one plane to the next, log2 of the tile, texels in a row, tile - 1).
ivec4 grid_of(ivec3 shape, int word) {
    int shift = word & 7, mask = (1 << shift) - 1;
    int pitch = (word >> 11 & 1) == 1 ? shape.y : (shape.y + mask) & ~mask;
    return ivec4(pitch, shift, (shape.z + LANES - 1) >> LANE_BITS, mask);
}

// (width - 1, log2 of the width, the position of the last texel).
ivec3 fold_of(int word) {
    int shift = word >> 3 & 31;
    return ivec3((1 << shift) - 1, shift, (word >> 12 << shift) - 1);
}
ivec3 long_axes_of(int word) { return ivec3(word) >> ivec3(8, 9, 10) & 1; }
vec2 scale_of(int word) {
    return vec2(intBitsToFloat((127 - fold_of(word).y) << 23), 1.0 / float(word >> 12));
}
vec2 step_of(vec2 scale) { return scale.x * vec2(1.0, scale.y); }

// (plane, first row, texel) of the fragment with this number. `grid` is the output's, as in fetch.
ivec3 locate(int fragment, ivec4 grid) {
    int texel = take_axis(fragment, grid.z), plane = fragment * TILE;
    int row = take_axis(plane, grid.x);
    return ivec3(plane, row, texel);
}

// One row further on, where a plane has this many.
ivec3 next_row(ivec3 at, int rows) {
    return at.y + 1 == rows ? ivec3(at.x + 1, 0, at.z) : at + ivec3(0, 1, 0);
}

// An operand's share of a plane number: a run of axes as (planes below it, length, stride).
int planes_of_run(int plane, ivec3 run) {
    take_axis(plane, run.x);
    return take_axis(plane, run.y) * run.z;
}

// A texel as it is, or its first lane in all four for an operand of one column.
vec4 spread_unless(int keep, vec4 texel) { return select(bvec4(keep), texel, texel.xxxx); }
ivec4 spread_unless(int keep, ivec4 texel) { return select(bvec4(keep), texel, texel.xxxx); }
