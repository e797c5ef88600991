if [ -n "${ZSH_VERSION-}" ]; then
    autoload -U +X compinit bashcompinit
    type compdef > /dev/null || compinit
    bashcompinit
fi

_herl() {
    local line=${COMP_LINE:0:$COMP_POINT} words= candidate
    local word=${line##* } rest=${line#* }
    case $COMP_CWORD:${rest%% *}:$word in
@CASES@
    esac
    COMPREPLY=()
    for candidate in $words; do
        [[ $candidate == "$word"* ]] || continue
        # Bash, unlike zsh, replaces only what follows an equals sign.
        [[ $word == *=* && -z ${ZSH_VERSION-} && $COMP_WORDBREAKS == *=* ]] && candidate=${candidate#*=}
        COMPREPLY+=("$candidate")
    done
    if [[ ${COMPREPLY[0]-} == *= ]]; then compopt -o nospace 2> /dev/null; fi
    return 0
}
complete -o default -F _herl herl
# zsh has no compopt, and would put a space after KEY=.
[ -z "${ZSH_VERSION-}" ] || complete -o default -o nospace -F _herl herl
