# Sourced with $machine set: gives its names in Debian, GCC and QEMU.
# shellcheck shell=sh disable=SC2034,SC2154
case $machine in
aarch64) debian_arch=arm64 triplet=aarch64-linux-gnu qemu=qemu-aarch64 ;;
armv7l) debian_arch=armhf triplet=arm-linux-gnueabihf qemu=qemu-arm ;;
*) triplet= ;;
esac
