T arange(ivec3 at) { return start + T(columns_of(at.z)) * delta; }
