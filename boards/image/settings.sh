# Reads /etc/hone.txt.
# shellcheck shell=dash

NO_BREAK_SPACE=$(printf '\302\240')
BLANKS="([[:space:]]|$NO_BREAK_SPACE)*"
# The keys that are the system's, and not the agent's.
SYSTEM_KEYS='address|gateway|dns|wifi|wifi[-_]password|wifi[-_]country'

# Whatever byte-order mark and line ends it was saved with. What is left of UTF-16 is its ASCII.
settings_lines() {
    tr -d '\000\376\377' </etc/hone.txt | sed "1s/^$(printf '\357\273\277')//; s/\r\$//" | tr '\r' '\n'
    echo
}

plain_settings() {
    settings_lines | sed -E "s/$NO_BREAK_SPACE/ /g; s/(^|[[:print:]])$(printf '\240')/\1 /g"
}

# A word, such as an address.
setting() {
    plain_settings | sed -n "s/[[:space:]]#.*//; s/[\"']//g; s/^[[:space:]]*$1[[:space:]]*=//Ip" | tail -n 1 | xargs
}

# Any text: what stands between the line's outermost quotes, or else all the rest of it.
text_setting() {
    settings_lines | sed -En "s/^$BLANKS$1$BLANKS=$BLANKS//Ip" | tail -n 1 | sed -E "s/$BLANKS\$//" |
        sed -E -e "s/^\"(.*)\"($BLANKS#.*)?\$/\1/" -e t -e "s/^'(.*)'($BLANKS#.*)?\$/\1/"
}

# Line for line, so that the agent's complaints point to the right place.
agent_settings() {
    plain_settings | sed -E "s/^$BLANKS($SYSTEM_KEYS)$BLANKS=.*//I; s/^${BLANKS}name$BLANKS=$BLANKS\$//I"
}
