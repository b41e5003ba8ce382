// Turns a picture's pixels into an input, laid out as an uploaded tensor is.
// The arguments are (height, width, channels, whether channels lead), then (black, white, log2 of
// the output's width, its positions). The texels after those stay zeros.
uniform ivec4 arguments[2];
uniform sampler2DArray pixels;
out $T target;

float element(int row, int column) {
    ivec4 size = arguments[0];
    bool first = size.w == 1;
    ivec2 place = first ? ivec2(column, row % size.x) : ivec2(row % size.y, row / size.y);
    vec4 levels = floor(texelFetch(pixels, ivec3(place, 0), 0) * 255.0 + 0.5);
    float grey = floor(dot(levels.rgb, vec3(0.299, 0.587, 0.114)) + 0.5);
    float level = size.z == 1 ? grey : levels[min(first ? row / size.x : column, 3)];
    vec2 ends = intBitsToFloat(arguments[1].xy);
    return column < (first ? size.y : size.z) ? ends.x + level * ((ends.y - ends.x) / 255.0) : 0.0;
}

// The nearest float16, whose last place is 2^-10 of its leading one, and at least 2^-24.
vec4 halves(vec4 x) {
    ivec4 place = max(floatBitsToInt(x) & 0x7f800000, 113 << 23) - (10 << 23);
    return roundEven(x * intBitsToFloat((254 << 23) - place)) * intBitsToFloat(place);
}

void main() {
    int position = (int(gl_FragCoord.y) << arguments[1].z) + int(gl_FragCoord.x);
    int texels = arguments[0].w == 1 ? (arguments[0].y + 3) / 4 : 1;
    int row = position / texels, start = position % texels * 4;
    vec4 values = vec4(element(row, start), element(row, start + 1), element(row, start + 2), element(row, start + 3));
    target = position < arguments[1].w ? $T($rounded(values)) : $T(0);
}
