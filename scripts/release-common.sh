# What scripts/dist and scripts/image share. Sourced, never run.

dist=${DIST:-$root/dist}
[[ $dist == /* ]] || dist=$PWD/$dist

version() { "$dist/pintle/bin/pintle" --version | cut -d' ' -f2; }

write_checksums() (
    cd "$dist"
    for file in pintle-* pintle.yaml packages/*; do
        echo "$(sha256 <"$file")  $file"
    done >SHA256SUMS
)
