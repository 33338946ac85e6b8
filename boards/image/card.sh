# Finds hone's own card. A board that boots from the network may hold any other, which is never even mounted.
# The numbers and names here are those that host/fleet/image/image.c writes.
# shellcheck shell=dash

# A row of the partition table from its type on: three unused bytes follow, then its first sector and its length.
BOOT_ROW='0e??????0008000000d80100'
STATE_ROW='da??????00e0010000200000'
STATE_LABEL=HONE-STATE

# hex_at DEVICE OFFSET COUNT
hex_at() {
    od -An -v -tx1 -j "$2" -N "$3" "$1" 2>/dev/null | tr -d ' \n'
}

# text_at DEVICE OFFSET TEXT
text_at() {
    [ "$(hex_at "$1" "$2" ${#3})" = "$(printf %s "$3" | hex_at - 0 ${#3})" ]
}

# has_row DISK NUMBER ROW
has_row() {
    # shellcheck disable=SC2254 # the row is a pattern
    case $(hex_at "$1" $((450 + 16 * ($2 - 1))) 12) in $3) ;; *) false ;; esac
}

# is_own_boot DISK PARTITION. Its maker's name lasts until it is formatted, whatever label it is given.
is_own_boot() {
    has_row "$1" 1 "$BOOT_ROW" && text_at "$2" 3 'HONE    '
}

holds_a_file_system() {
    # Offset and magic of FAT and NTFS, ext, F2FS, EROFS, SquashFS, XFS, LUKS and swap.
    for sign in 510:55aa 1080:53ef 1024:1020f5f2 1024:e2e1f5e0 0:68737173 0:58465342 0:4c554b53 4086:53574150; do
        magic=${sign#*:}
        if [ "$(hex_at "$1" "${sign%:*}" $((${#magic} / 2)))" = "$magic" ]; then return 0; fi
    done
    return 1
}

# is_own_state DISK PARTITION, on a card whose first partition is hone's. The label is where FAT16 or FAT32 has it,
# unless a power cut has taken it.
is_own_state() {
    has_row "$1" 2 "$STATE_ROW" &&
        { text_at "$2" 43 $STATE_LABEL || text_at "$2" 71 $STATE_LABEL || ! holds_a_file_system "$2"; }
}

# The first partition is only read, and only here.
take_settings() {
    mount -t vfat -o ro "$1" /boot || return
    # Notepad may add an extension of its own.
    for file in /boot/hone.txt /boot/hone.txt.txt; do
        [ ! -f "$file" ] || cp "$file" /etc/hone.txt
    done
    umount /boot
}

mount_state() {
    mount -t vfat -o dirsync,flush,errors=continue "$1" /state
}

# open_state DISK PARTITION keeps it mounted, for upgrades and revocations.
open_state() {
    if is_own_state "$1" "$2"; then
        mount_state "$2" || { mkdosfs -n $STATE_LABEL "$2" && mount_state "$2"; }
    else
        echo "hone: the card's second partition is not hone's, and is left alone; upgrades last until the next boot"
    fi
}

# read_card TENTHS waits so many tenths of a second for one.
read_card() {
    outcome="no SD card was found"
    for _ in $(seq "$1"); do
        for disk in /dev/mmcblk? /dev/vd?; do
            [ -b "$disk" ] || continue
            outcome="the card in $disk is not hone's, and is left alone"
            case $disk in *[0-9]) stem=${disk}p ;; *) stem=$disk ;; esac
            is_own_boot "$disk" "${stem}1" || continue
            take_settings "${stem}1"
            open_state "$disk" "${stem}2"
            return
        done
        usleep 100000
    done
    echo "hone: $outcome; using the settings that the image was made with"
}
