# shellcheck shell=bash
# Sourced by every command in ci/. Moves to the repository's root and installs what is missing.
set -euo pipefail
caller_directory=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Debian's own interpreter: the one whose headers and library the packages below provide.
python=/usr/bin/python3
venv=$PWD/build/venv

build_packages=(gcc libc6-dev cmake ninja-build pkgconf ccache libopenblas-pthread-dev libzip-dev
    zlib1g-dev libdeflate-dev libyajl-dev libnanopb-dev libcmocka-dev python3-dev python3-venv)
audit_packages=(clang-19 lld-19 llvm-19 libclang-rt-19-dev valgrind git patch)

# Paths are cached relative to the tree, so that scratch copies compile only what differs.
export CMAKE_C_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

heading() { printf '\n== %s\n' "$*"; }

fail() {
    echo "$0: $*" >&2
    exit 1
}

# Installs the packages that building needs, and those named.
need_packages() {
    command -v dpkg-query >/dev/null ||
        fail "this needs Debian 12; docs/fuzzing.md has the steps for other systems"
    local package missing=() as_root=()
    for package in "${build_packages[@]}" "$@"; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    heading "Installing with apt-get: ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || fail "sudo is missing: install those packages as root"
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

need_python_tools() {
    cmp -s ci/requirements.txt "$venv/requirements.txt" && return
    heading "Installing into build/venv: $(xargs <ci/requirements.txt)"
    "$python" -m venv --clear "$venv"
    "$venv/bin/python" -m pip install -q -r ci/requirements.txt
    cp ci/requirements.txt "$venv/"
}

# Configures a preset with the Python module, as ci/gate/tree.py does.
configure() {
    cmake --preset "$1" --log-level=WARNING -DKEEL_PYTHON=ON -DPython_EXECUTABLE="$python" >/dev/null
}

build_release() {
    heading "Building the release preset"
    configure release
    cmake --build --preset release -j "$(nproc)"
}

# Hands over to one of the commands in ci/gate/, where relative paths mean what the caller meant.
gate() {
    if [[ " $* " != *" --help "* && " $* " != *" -h "* ]]; then
        need_packages "${audit_packages[@]}"
        need_python_tools
    fi
    export PYTHONPATH=$PWD/ci
    cd "$caller_directory"
    exec "$python" -P -m gate "$@"
}
