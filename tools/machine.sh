# Sourced with $machine set: gives its names in Debian, GCC and QEMU.
# shellcheck shell=sh disable=SC2034,SC2154
case $machine in
aarch64) debian_arch=arm64 triplet=aarch64-linux-gnu qemu=qemu-aarch64 ;;
armv7l) debian_arch=armhf triplet=arm-linux-gnueabihf qemu=qemu-arm ;;
*) triplet= ;;
esac

# The flags that make a cross compiler build against the Debian tree $1. Debian's cross compilers look
# in their own libraries first, --sysroot or not, and those may be newer.
sysroot_flags() {
    echo "--sysroot=$1 -isystem $1/usr/include/$triplet -isystem $1/usr/include" \
        "-B$1/usr/lib/$triplet -L$1/usr/lib/$triplet -L$1/usr/lib/gcc/$triplet/12"
}
