# shellcheck shell=bash
# Installs what the lists in this folder name. Sourced by scripts that run in the checkout's root.

needs=$PWD/scripts/needs
envs=${KC_ENVS:-$PWD/build/envs}
cmake_options=()
for_arm=(-o APT::Architecture=arm64 -o APT::Architectures=arm64)

listed() {
    (cd "$needs" && grep -hv '^#' "$@")
}

# quietly COMMAND... prints the end of its output if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || { tail -n 40 <<<"$output" >&2 && return 1; }
}

apt_get() {
    local sudo=()
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

# From Debian 12 and Ubuntu 22.04 on, the system's packages are new enough.
has_new_apt() {
    command -v apt-get >/dev/null &&
        printf 'glibc 2.35\n%s\n' "$(getconf GNU_LIBC_VERSION)" | sort --check=quiet --version-sort
}

# `sudo -l` only asks, and so reports nobody to the administrator.
can_install() {
    has_new_apt || return
    [[ $EUID = 0 || " $(id -nG) " = *" sudo "* ]] || sudo -nl apt-get &>/dev/null
}

# install_packages LIST...: those Debian packages that are missing. Fails where it may not.
install_packages() {
    local name missing=()
    has_new_apt || return
    for name in $(listed "$@"); do
        [ "$(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] ||
            missing+=("$name")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    can_install || return
    echo "Installing ${missing[*]}"
    apt_get update && apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# require_packages LIST...: the same, for what conda-forge has no replacement for.
require_packages() {
    install_packages "$@" && return
    echo "This needs Debian 12, Ubuntu 22.04 or later, with: $(listed "$@" | xargs)" >&2
    return 1
}

# A folder under $envs keeps a copy of the list that it was made from.
is_current() {
    cmp -s "$needs/$1" "$envs/${1%.*}/$1"
}

# download_packages NAME [APT_OPTION]...: unpacks the packages of NAME.apt into $envs/NAME.
download_packages() {
    local name=$1 folder=$envs/$1 file
    shift
    echo "Unpacking $(listed "$name.apt" | xargs)"
    rm -rf "$folder" && mkdir -p "$folder"
    listed "$name.apt" |
        (cd "$folder" && xargs apt-get -qq -o APT::Sandbox::User=root "$@" download) || return
    for file in "$folder"/*.deb; do
        dpkg-deb -x "$file" "$folder" && rm "$file"
    done
    cp "$needs/$name.apt" "$folder"
}

# unpack_packages NAME: puts the programs of NAME.apt on PATH, without installing them.
unpack_packages() {
    if ! is_current "$1.apt"; then
        apt_get update
        download_packages "$1"
    fi
    PATH=$envs/$1/usr/bin:$PATH
}

debian_mirror() {
    # shellcheck disable=SC2016 # apt expands it
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | sed -n 1p
}

# unpack_from_debian NAME RELEASE [APT_OPTION]...: as download_packages, from any release that the
# machine's Debian mirror has.
unpack_from_debian() {
    ! is_current "$1.apt" || return 0
    local name=$1 state=$envs/$1-lists link options
    mkdir -p "$state/lists/partial"
    echo "deb $(debian_mirror) $2 main" >"$state/sources.list"
    options=(-o "Dir::Etc::sourcelist=$state/sources.list" -o Dir::Etc::sourceparts=-
        -o "Dir::State::lists=$state/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$state"
        "${@:3}")
    apt-get -qq -o APT::Sandbox::User=root "${options[@]}" update &&
        download_packages "$name" "${options[@]}" || return
    rm -rf "$state"
    find "$envs/$name" -lname '/*' | while read -r link; do
        ln -sfnr "$envs/$name$(readlink "$link")" "$link"
    done
}

# make_env NAME: the Python environment $envs/NAME, from NAME.pip. uv is many times faster than pip
# at PyTorch's gigabytes, and keeps one copy of what two environments share.
make_env() {
    ! is_current "$1.pip" || return 0
    echo "Installing the Python environment $1"
    if [ ! -x "$envs/uv/bin/uv" ]; then
        python3 -m venv "$envs/uv"
        "$envs/uv/bin/pip" install --quiet --disable-pip-version-check uv
    fi
    python3 -m venv --clear "$envs/$1"
    "$envs/uv/bin/uv" pip install --quiet --system-certs --python "$envs/$1" \
        --requirement "$needs/$1.pip"
    cp "$needs/$1.pip" "$envs/$1"
}

# unpack_wheels NAME [PIP_OPTION]...: the packages of NAME.pip in the folder $envs/NAME, without what
# they require.
unpack_wheels() {
    ! is_current "$1.pip" || return 0
    echo "Unpacking $(listed "$1.pip" | xargs)"
    rm -rf "${envs:?}/$1"
    "$envs/tools/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps \
        --target "$envs/$1" --requirement "$needs/$1.pip" "${@:2}"
    cp "$needs/$1.pip" "$envs/$1"
}

# download_sdists NAME PYTHON: the sdists of NAME.pip in the folder $envs/NAME. pip runs their
# setup.py, so PYTHON must have what that imports.
download_sdists() {
    ! is_current "$1.pip" || return 0
    echo "Downloading $(listed "$1.pip" | xargs)"
    rm -rf "${envs:?}/$1"
    "$2" -m pip download --quiet --disable-pip-version-check --no-deps --no-binary :all: \
        --no-build-isolation --dest "$envs/$1" --requirement "$needs/$1.pip"
    cp "$needs/$1.pip" "$envs/$1"
}

# A shell that is set up for one of them has a function of that name, and a variable for scripts.
find_conda() {
    local name
    for name in micromamba "${MAMBA_EXE-}" mamba conda "${CONDA_EXE-}"; do
        ! type -P "$name" || return 0
    done
    return 1
}

conda_advice="It takes micromamba, mamba or conda, of which none is on PATH. Try \`module load conda\`,
or unpack micromamba, which is one file and needs no root:
 https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"

# make_conda_env NAME [PIN]: the packages of NAME.conda in $envs/NAME, where there is a conda.
make_conda_env() {
    local conda folder=$envs/$1
    conda=$(find_conda) && ! is_current "$1.conda" || return 0
    echo "Installing $(listed "$1.conda" | xargs) from conda-forge"
    rm -rf "$folder" && mkdir -p "$folder/conda-meta"
    touch "$folder/conda-meta/history"
    [ -z "${2-}" ] || echo "$2" >"$folder/conda-meta/pinned"
    listed "$1.conda" |
        quietly xargs "$conda" install -y -p "$folder" --override-channels -c conda-forge
    cp "$needs/$1.conda" "$folder"
}

# make_library_env NAME: builds that run on glibc 2.28, and do without the 30 MB of ICU.
make_library_env() {
    CONDA_OVERRIDE_GLIBC=2.28 make_conda_env "$1" 'icu<0'
}

# make_gcc_env MACHINE. Its specs would have every program search the environment for libraries.
make_gcc_env() {
    make_conda_env "gcc-$1"
    rm -f "$envs/gcc-$1"/lib/gcc/*/*/specs
}

conda_gcc() {
    echo "$envs/gcc-$1/bin/$1-conda-linux-gnu-gcc"
}

# From here on, `build` takes the compiler, the tools and the libraries from conda-forge.
use_conda_forge() {
    if ! find_conda >/dev/null && ! is_current libraries.conda; then
        printf 'What the build needs must come from conda-forge.\n%s\n' "$conda_advice" >&2
        return 1
    fi
    make_conda_env build-tools
    make_gcc_env "$HOSTTYPE"
    make_library_env libraries
    PATH=$envs/build-tools/bin:$PATH
    cmake_options=("-DCMAKE_C_COMPILER=$(conda_gcc "$HOSTTYPE")" "-DKC_LIBRARIES=$envs/libraries"
        "-DPython_EXECUTABLE=$envs/build-tools/bin/python")
}

use_conda_test_tools() {
    use_conda_forge
    make_conda_env quick
    PATH=$envs/build-tools/bin:$envs/quick/bin:$PATH
    cmake_options+=("-DCMAKE_PREFIX_PATH=$envs/quick")
}

# For a build that installs nothing, such as pip's. CMake does not wrap an indented line.
print_install_command() {
    local conda
    if can_install; then
        echo "This installs what the build needs:"
        echo " $([ $EUID = 0 ] || echo 'sudo ')apt-get install $(listed build.apt | xargs)"
        return
    fi
    conda=$(find_conda) || conda=micromamba
    conda=${conda##*/}
    echo "This makes an environment in which it builds, without root:"
    echo " $conda create -n kerncache -c conda-forge binutils gcc pip" \
        "$(listed "gcc-$HOSTTYPE.conda" build-tools.conda libraries.conda | xargs)" \
        "&& $conda activate kerncache"
    find_conda >/dev/null || echo "$conda_advice"
}

# The roots and the parts of roots that tests/install/test_other_systems.py starts.
make_other_systems() {
    require_packages installs.apt
    make_conda_env userland
    make_conda_env old-python
    CONDA_SUBDIR=linux-aarch64 CONDA_OVERRIDE_GLIBC=2.28 make_conda_env arm-userland
    unpack_from_debian arm-kernel bookworm "${for_arm[@]}"
    unpack_wheels arm-nvrtc --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64
    ! is_current debian-11.apt || return 0
    echo "Installing Debian 11"
    rm -rf "$envs/debian-11"
    debootstrap --variant=minbase --include="$(listed debian-11.apt | paste -sd,)" bullseye \
        "$envs/debian-11" "$(debian_mirror)" >/dev/null
    cp "$needs/debian-11.apt" "$envs/debian-11"
}

# has_toolkit FILE: whether the machine's CUDA toolkit has this file, which may be a pattern.
has_toolkit() {
    compgen -G "${CUDA_HOME:-/usr/local/cuda}/$1" >/dev/null
}

# Puts nvcc on PATH and sets CUDA_HOME: the machine's toolkit, or else one made of NVIDIA's wheels.
use_toolkit() {
    if ! has_toolkit bin/nvcc; then
        make_env toolkit
        CUDA_HOME=$(echo "$envs"/toolkit/lib/python3*/site-packages/nvidia/cu13)
        # The wheels lack the names that nvcc and the linker look for.
        ln -sfn lib "$CUDA_HOME/lib64"
        ln -sf libcudart.so.13 "$CUDA_HOME/lib/libcudart.so"
    fi
    export CUDA_HOME=${CUDA_HOME:-/usr/local/cuda}
    PATH=$CUDA_HOME/bin:$PATH
}

# build FOLDER [CMAKE_OPTION]... prints only what goes wrong.
build() {
    local folder=$1 output
    shift
    # CMake would drop the options together with a cache that names another compiler.
    [ ${#cmake_options[@]} = 0 ] || grep -qsF "=$(conda_gcc "$HOSTTYPE")" "$folder/CMakeCache.txt" ||
        rm -f "$folder/CMakeCache.txt"
    output=$(cmake -S . -B "$folder" -G Ninja "${cmake_options[@]}" "$@" 2>&1 &&
        cmake --build "$folder" 2>&1) && return
    grep -v '^\[[0-9]*/' <<<"$output" >&2
    return 1
}
