#!/bin/sh
# Sourced by a test, with the build folder as its argument. Installs kdsl under $outside/prefix,
# which is not where it was configured to go, and moves to $outside: a folder outside the checkout
# that lasts until the test ends. From then on only the installed kdsl can be found.
outside=$(mktemp -d) || return
trap 'rm -rf "$outside"' EXIT
meson install -C "$1" --no-rebuild --quiet --destdir "$outside/stage" || return
command=$(find "$outside/stage" -path '*/bin/kdsl' -type f)
mv "${command%/bin/kdsl}" "$outside/prefix" || return
export PATH="$outside/prefix/bin:${PATH#*:}"
PKG_CONFIG_PATH=$(find "$outside/prefix" -name pkgconfig)
export PKG_CONFIG_PATH
export CMAKE_PREFIX_PATH="$outside/prefix"
cd "$outside" || return
