"""GNU ld's options, read as its getopt reads them.

A long option takes one dash or two, and may be cut to any prefix that fits no other. A word with
one dash that is no long option is a run of letters: `-Ms` is `-M -s`.

Every compile passes through here, so this imports nothing.
"""

_LETTERS_WITH_VALUE = "aAbcefFGhIlLmoOPRTuyYz"
_LETTERS = "dEgiMnNqrsStvVwxX()"
# Those of binutils 2.24 to 2.40. One that ends in `=` takes a value, which may be the next word.
_LONG = """accept-unknown-input-arch add-needed allow-multiple-definition allow-shlib-undefined
    architecture= as-needed assert= audit= auxiliary= Bdynamic Bgroup Bno-symbolic Bshareable
    Bstatic Bsymbolic Bsymbolic-functions build-id call_shared check-sections
    compress-debug-sections=
    copy-dt-needed-entries cref ctf-share-types= ctf-variables dc default-imported-symver
    default-script= default-symver defsym= demangle depaudit= dependency-file= disable-new-dtags
    discard-all discard-locals discard-none dn dp dT= dy dynamic-linker= dynamic-list=
    dynamic-list-cpp-new dynamic-list-cpp-typeinfo dynamic-list-data EB eh-frame-hdr EL
    embedded-relocs emit-relocs enable-new-dtags end-group entry= error-handling-script=
    error-unresolved-symbols exclude-libs= export-dynamic fatal-warnings filter= fini= flto
    flto-partition= force-exe-suffix force-group-allocation format= fuse-ld= gc-keep-exported
    gc-sections gpsize= hash-size= hash-style= help ignore-unresolved-symbol= init= just-symbols=
    library= library-path= Map= map-whole-files max-cache-size= mri-script= nmagic noinhibit-exec
    non_shared nostdlib orphan-handling= out-implib= package-metadata pic-executable pie plugin=
    plugin-opt= pop-state print-gc-sections print-map print-map-discarded print-memory-usage
    print-output-format print-sysroot push-state qmagic Qy reduce-memory-overheads relax relocatable
    require-defined= retain-symbols-file= rosegment rpath= rpath-link= script= section-start=
    secureplt shared soname= sort-common sort-section= spare-dynamic-tags= split-by-file
    split-by-reloc start-group static stats strip-all strip-debug strip-discarded sysroot=
    target-help task-link= taso Tbss= Tdata= Tldata-segment= trace trace-symbol= traditional-format
    Trodata-segment= Ttext= Ttext-segment= undefined= unique unresolved-symbols= Ur verbose version
    version-exports-section= version-script= whole-archive wrap=""".split()
# These need two dashes, and are tried last. So `-output` is `-o utput`.
_TWO_DASHES = "oformat= omagic output= export-dynamic-symbol= export-dynamic-symbol-list=".split()
# None of their families takes a value, and none is a run of letters.
_FAMILIES = ("no-", "warn-", "enable-", "disable-")


class LinkerOption:
    def __init__(self, word: str, name: str, value: "str | None") -> None:
        """`word` spells it by itself. `value` is None if the next word is the value."""
        self.word, self.name, self.value = word, name, value


def read_linker_word(word: str) -> "list[LinkerOption]":
    """The options in a word that starts with a dash. One that ld would refuse is left as it is."""
    text = word[2:] if word.startswith("--") else word[1:]
    name, equals, value = text.partition("=")
    is_letter = not word.startswith("--") and (len(text) == 1 or text.startswith("l"))
    matches = [] if is_letter else _matching(name, _LONG)
    if word.startswith("--") and len(matches) != 1:
        matches = _matching(name, _TWO_DASHES)
    if len(matches) == 1:
        wants_next = matches[0].endswith("=") and not equals
        return [LinkerOption(word, matches[0].rstrip("="), None if wants_next else value)]
    unknown = [LinkerOption(word, name, value)]
    if matches or word.startswith("--") or name.startswith(_FAMILIES):
        return unknown
    return _letters(text) or unknown


def _matching(prefix: str, options: "list[str]") -> "list[str]":
    exact = [option for option in options if option.rstrip("=") == prefix]
    return exact or [option for option in options if option.startswith(prefix)]


def _letters(text: str) -> "list[LinkerOption]":
    """Empty if one of them is no option."""
    options: "list[LinkerOption]" = []
    for position, letter in enumerate(text):
        if letter in _LETTERS_WITH_VALUE:
            value = text[position + 1 :]
            return [*options, LinkerOption(f"-{letter}{value}", letter, value or None)]
        if letter not in _LETTERS:
            return []
        options.append(LinkerOption("-" + letter, letter, ""))
    return options
