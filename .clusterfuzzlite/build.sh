#!/bin/bash
# Builds the C harnesses into $OUT, where they must run with nothing else installed.
# CMake reads $CC and $CFLAGS by itself.
set -euo pipefail
build=$WORK/keel

# The engine is C++, so $CXX links. An RPATH, unlike a RUNPATH, also serves the libraries' own
# dependencies. Ninja and then the shell each take a turn at the dollar sign.
link="$CXX $CXXFLAGS <OBJECTS> -o <TARGET> <LINK_LIBRARIES>"
link+=" -Wl,--disable-new-dtags,-rpath,'\$\$ORIGIN/lib'"
cmake -S . -B "$build" -G Ninja -DCMAKE_BUILD_TYPE=None -DCMAKE_SKIP_RPATH=ON \
    -DKEEL_TESTS=ON -DKEEL_INSTALL=OFF -DKEEL_FUZZ_ENGINE="$LIB_FUZZING_ENGINE" \
    -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY -DCMAKE_C_LINK_EXECUTABLE="$link"
cmake --build "$build" --target harnesses -j "$(nproc)"

mkdir -p "$OUT/lib"
for source in fuzz/fuzz_*.c; do
    name=$(basename "$source" .c)
    target=${name#fuzz_}
    cp "$build/bin/$name" "$OUT/"
    zip -qjr "$OUT/${name}_seed_corpus.zip" "corpus/$target"
    for kind in dict options; do
        if [[ -f fuzz/$target.$kind ]]; then
            cp "fuzz/$target.$kind" "$OUT/$name.$kind"
        fi
    done
    # The C library must be the one that matches the runner's loader.
    ldd "$build/bin/$name" | awk '/=> \// && !/lib(c|m|mvec|resolv)\.so/ { print $3 }' |
        xargs cp --target-directory="$OUT/lib"
done
