# The default image is too old: Keel needs CMake 3.25 and the vector functions of glibc 2.35.
FROM gcr.io/oss-fuzz-base/base-builder:ubuntu-24-04
RUN apt-get update && apt-get install -y --no-install-recommends ninja-build pkg-config zip \
    libopenblas-serial-dev libzip-dev zlib1g-dev libdeflate-dev libyajl-dev libnanopb-dev libcmocka-dev
COPY . $SRC/keel
WORKDIR $SRC/keel
COPY .clusterfuzzlite/build.sh $SRC/
