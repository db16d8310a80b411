# shellcheck shell=bash
# Installs what the lists in this folder name. Sourced by scripts that run in the checkout's root.

needs=$PWD/scripts/needs
envs=${KC_ENVS:-$PWD/build/envs}

listed() {
    (cd "$needs" && grep -hv '^#' "$@")
}

apt_get() {
    local sudo=()
    [ "$(id -u)" = 0 ] || sudo=(sudo)
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
}

# install_packages LIST...: those Debian packages that are missing.
install_packages() {
    local name missing=()
    for name in $(listed "$@"); do
        [ "$(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] ||
            missing+=("$name")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}"
    apt_get update
    apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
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

# Makes $envs/old-glibc a sysroot. Fails unless the machine's Debian mirror has the release.
unpack_old_glibc() {
    ! is_current old-glibc.apt || return 0
    local state=$envs/old-glibc-lists mirror link options
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -1)
    mkdir -p "$state/lists/partial"
    echo "deb $mirror bullseye main" >"$state/sources.list"
    options=(-o "Dir::Etc::sourcelist=$state/sources.list" -o Dir::Etc::sourceparts=-
        -o "Dir::State::lists=$state/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$state")
    apt-get -qq -o APT::Sandbox::User=root "${options[@]}" update &&
        download_packages old-glibc "${options[@]}" || return
    rm -rf "$state"
    find "$envs/old-glibc" -lname '/*' | while read -r link; do
        ln -sfnr "$envs/old-glibc$(readlink "$link")" "$link"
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

# unpack_wheels NAME: the packages of NAME.pip in the folder $envs/NAME, without what they require.
unpack_wheels() {
    ! is_current "$1.pip" || return 0
    echo "Unpacking $(listed "$1.pip" | xargs)"
    rm -rf "${envs:?}/$1"
    "$envs/tools/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps \
        --target "$envs/$1" --requirement "$needs/$1.pip"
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

# make_conda_env NAME: the packages of NAME.conda in $envs/NAME, where there is micromamba.
make_conda_env() {
    command -v micromamba >/dev/null && ! is_current "$1.conda" || return 0
    listed "$1.conda" | xargs micromamba create -q -y -p "$envs/$1" -c conda-forge
    cp "$needs/$1.conda" "$envs/$1"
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
    output=$(cmake -S . -B "$folder" -G Ninja "$@" 2>&1 && cmake --build "$folder" 2>&1) && return
    grep -v '^\[[0-9]*/' <<<"$output" >&2
    return 1
}
