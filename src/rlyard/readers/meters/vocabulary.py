"""What a header, or a register's name, says that a series is. It knows several languages."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache

from rlyard.readers.cells import visible_text
from rlyard.readers.meters.headers import ENERGY_UNITS, spaced, unit_of, words

OTHER, BATTERY = "other", "battery"  # Two more roles, beside those that params can name.


def _any_of(*alternatives: str) -> re.Pattern[str]:
    """Return a pattern for any of these whole words in a phrase. A * stands for any letters."""
    return re.compile(rf"\b(?:{'|'.join(alternatives)})\b".replace("*", "[a-z]*"))


MONEY = _any_of(
    "price*|pricing|*preis*|prijs|prix|precio|prezzo|pris|*cost|costs|*kosten|amount due|spot*",
    "eur|euro|euros|usd|gbp|chf|aud|cad|nzd|sek|nok|dkk|pln|czk|ct|cents?|pence|per [km]wh",
)
_TARIFF = _any_of("tariff?s?|rates?")
_NOT_ENERGY = _any_of(
    "forecast*|predict*|prognos*|percent*|factor|soc|temp|temperatu*|humidity|carbon|co2*",
    "irradia*|radiation|insolation|ghi|dhi|dni|m2|m3|gas|therms?|ccf|module|indoor",
    "voltage|volts?|spannung|amps?|frequency|hz|k?vah?|k?varh?|reacti*|reakti*|blind*|apparent",
    "jalova|max|maximum|(?<!\\d )min|minimum|peak demand|contracted|dogovorjena|capacity",
    "self*|direct|directly|direkt*|eigen*|autoconsum*|autoconsomm*|zelf*",
)
_STATUS = _any_of(
    "*status*|statut|stato|estado|quality|qualit*|kwaliteit|calidad|flags?|valid*|indicat*|method*"
)
_STORE = (
    "(?:batter*|*batterij*|bateria*|akku*|accu|accumulo|(?:strom|heim)?speicher*|powerwall|bess"
    "|storage(?! heat))"
)
_DISCHARGING = "discharg*|*entlad*|ontla*|decharg*|scaric*|descarg*"
_NAMES_A_BATTERY = _any_of(_STORE, _DISCHARGING)
_BATTERY = _any_of(_STORE, _DISCHARGING, "charged?|charging")
_ARTICLE = "(?:the |die |der |de[mn]? |la )?"
_DISCHARGE = _any_of(
    _DISCHARGING,
    "out|output|export*|uit",
    f"(?:from|von|vom|aus|van|depuis|dalla) {_ARTICLE}{_STORE}",
)
_CHARGE = _any_of(
    "charged?|charging|*ladung|*laden|lade(?:leistung|energie)|laad*|caric*|carga|cargad*|stored",
    "in|input|import*",
    f"(?:to|into|zu[rm]|naar|vers|alla) {_ARTICLE}{_STORE}",
)
_STATE_OF_CHARGE = _any_of(
    "soc|state of charge|ladezustand|etat de charge|(?:stato|estado) d. car*"
)
_LEVEL = _any_of("level|remaining|available|content|*inhalt|*fullstand|niveau|livello|nivel")
# Things that charge, and are no battery of the building's.
_DEVICE = _any_of(
    "ev|cars?|vehicles?|wallbox|auto|*fahrzeug*|voiture|vehicul*|coche|laadpaal|*phone|e?bike"
)
_FEE = _any_of("(?:standing|supply|daily|service|fixed|demand|network|usage) charge")
_GRID = "(?:the |das |dem |het |le |la )?(?:grid|netz|net|reseau|rete|red)"
_EXPORT = _any_of(
    "export*|feed*|inject*|inyec*|injec*|*einspeis*|*eingespeist*|terug*|returned|received",
    "immess*|vertid*|exceden*|surplus|uberschuss*|oddan*|sold|outflow|reverse",
    f"(?:to|into|ins?|vers|naar) {_GRID}",
)
_IMPORT = _any_of(
    "import*|offtake|afname|*bezug*|bezogen*|prelev*|soutir*|delivered|levering|prejet*|pobran*",
    f"purchased?|bought|inflow|forward|(?:from|vom|aus|depuis|van) {_GRID}",
)
_NET = _any_of("net|netto")
_AT_THE_GRID = _any_of("grid|mains|netz|reseau")
_PV = _any_of(
    "pv|solar*|generat*|generac*|produc*|produi*|produk*|produz*|prodott*|yield|*erzeug*|*ertrag*",
    "opwek*|zonne*|photovolta*|fotovolta*",
)
_LOAD = _any_of(
    "load|consum*|consomm*|usage|use|used|demand|*verbrauch*|verbruik*|forbru*|forbrukning|kulutus"
)
# One of several series that add up: a rate, or a phase.
_RATE = _any_of(
    "day|night|peak|offpeak|off|on|shoulder|low|high|normal|controlled|[tf][1-4]|ht|nt|hp|hc",
    "dag|nacht|tag|jour|nuit|dal|piek|laag|hoog|normaal|heures|pleines|creuses|tarif*|rate",
)
PHASE = _any_of("l[123]|phase|fase")
_FILLER = _any_of(
    "energ*|power|electric*|active|actief|real|total|in|of|the|interval|average|avg|meter|mean",
    "values?|valeur|valor|waarde|*wert|volume|quantity|menge|state|read|reading|leistung|puissance",
    "*stand|kilowatt|watts?|hours?|" + "|".join(ENERGY_UNITS),
)
_STAND_IN = _any_of("today|daily|lifetime|current|cumulative|yesterday|month|year")
# Active energy is A+ or A-, or has an OBIS code. Reactive energy is R or Q.
_SIGNED = re.compile(r"(?<![a-z\d+-])(?:([aprq])([+-])|([+-])([aprq]))(?![a-z\d])")
_OBIS = re.compile(r"(?<![\d.])([1-8])[._](?:[5789]|29)[._]\d(?![\d.])")
_NMI_SUFFIXES = {"e": "import", "b": "export", "q": OTHER, "k": OTHER}


@lru_cache(maxsize=4096)
def phrase(label: str) -> str:
    """Return the label's words, in lower case and without accents."""
    letters = unicodedata.normalize("NFKD", " ".join(words(spaced(label[:300]))))
    return "".join(each for each in letters if not unicodedata.combining(each))


def is_price(label: str) -> bool:
    text = phrase(label)
    if MONEY.search(text) or re.search(r"[$€£¢]|/ ?[km]wh", label.lower()):
        return True
    # "Day rate (kWh)" and "tariff 1" are energies.
    is_energy = unit_of(label) or re.search(r"\d|\b(low|high|normal|energy|electricity)\b", text)
    return bool(_TARIFF.search(text)) and not is_energy


def role_of(label: str) -> str | None:
    """Return load, pv, import, export, net, battery or other, or None if the label doesn't say."""
    text = phrase(label)
    is_water = "water" in text and not unit_of(label)
    if is_price(label) or _NOT_ENERGY.search(text) or is_water:
        return OTHER
    if re.search(r"%|[(\[]V[)\]]", label) or (not unit_of(label) and re.search(r"[(\[]A\W", label)):
        return OTHER
    if not unit_of(label) and (_STATUS.search(text) or _FEE.search(text)):
        return OTHER
    if _BATTERY.search(text):
        return OTHER if _DEVICE.search(text) else BATTERY
    if role := _role_in_code(visible_text(label).casefold().replace("\N{MINUS SIGN}", "-")):
        return role
    is_export, is_import = _EXPORT.search(text), _IMPORT.search(text)
    if is_export and is_import:  # "Delivered to grid" is an export, and "import/export" is both.
        return "net" if is_export[0][:6] == "export" and is_import[0][:6] == "import" else "export"
    if is_export or is_import:
        return "export" if is_export else "import"
    if _PV.search(text):
        return "pv"
    if _NET.search(text):
        return "net"
    if _LOAD.search(text):
        return "import" if _AT_THE_GRID.search(text) else "load"
    if unit_of(label) and re.fullmatch("home|house", _FILLER.sub("", text).strip()):
        return "load"
    return "net" if _AT_THE_GRID.search(text) else None


def _role_in_code(text: str) -> str | None:
    if found := _SIGNED.search(text):
        letter, sign = found[1] or found[4], found[2] or found[3]
        return OTHER if letter in "rq" else "import" if sign == "+" else "export"
    if found := _OBIS.search(text):
        return {"1": "import", "2": "export"}.get(found[1], OTHER)
    return None


def battery_flow(label: str) -> str | None:
    """Return `charge`, `discharge` or `either` for a label that is known to be a battery's.

    Return None for what is no whole flow: a state of charge, or a part such as `Grid to battery`.
    """
    text = phrase(label)
    has_way = re.search(r"\b(to|from|zu[rm]|vo[nm]|aus|naar|van|vers)\b", text)
    is_a_part = _AT_THE_GRID.search(text) or (has_way and (_PV.search(text) or _LOAD.search(text)))
    if is_a_part or _STATE_OF_CHARGE.search(text) or _LEVEL.search(text):
        return None
    if _DISCHARGE.search(text):
        return "discharge"
    return "charge" if _CHARGE.search(text) else "either"


def shows_a_battery(label: str) -> bool:
    """Return whether a label names a battery's energy or its state of charge.

    `Charge` alone doesn't count, since that may be a car's, or money.
    """
    text = phrase(label)
    is_state = _STATE_OF_CHARGE.search(text) or "%" in label or "percent" in text
    is_named = _NAMES_A_BATTERY.search(text) and (is_state or role_of(label) == BATTERY)
    return bool(is_named or _STATE_OF_CHARGE.search(text)) and not _DEVICE.search(text)


def is_only_a_battery(name: str) -> bool:
    """Return whether a file's name is like `battery_power`, and not like `home_with_battery`."""
    rest = _own_words(re.sub(r"\d+", " ", name), _BATTERY, _FILLER)
    return bool(_BATTERY.search(phrase(name))) and not rest


def role_of_register(label: str) -> str | None:
    """Return a register's role, as `role_of` does, and also for Australia's E1, B1 and so on."""
    if suffix := re.fullmatch(r"([ebqk])\d", phrase(label)):
        return _NMI_SUFFIXES[suffix[1]]
    return role_of(re.sub(r"[$€£¢%]", " ", label))  # A sign alone must not hide a register.


def _own_words(label: str, *left_out: re.Pattern[str]) -> list[str]:
    """Return the label's words as it spells them, apart from those that a pattern matches."""
    parts = filter(None, re.split(r"[\W_]+", visible_text(label)))
    return [part for part in parts if not any(each.search(phrase(part)) for each in left_out)]


def building_in(header: str) -> str:
    """Return the building's name in a header: `Flat 2 load (kWh)` gives `Flat 2`."""
    header = re.sub(_SIGNED.pattern, "", _OBIS.sub("", header), flags=re.IGNORECASE)
    flows = [_LOAD, _PV, _IMPORT, _EXPORT, _NET, _AT_THE_GRID]
    if role_of(header) == BATTERY:
        flows += [_BATTERY, _CHARGE, _DISCHARGE, _any_of("to|from")]
    return " ".join(_own_words(header, *flows, _FILLER))


def without_parts(name: str) -> str:
    return " ".join(_own_words(name, _RATE, PHASE))


def is_bare(label: str) -> bool:
    """Return whether a label says no more than `Value`, `kWh` or `Night (kWh)` do."""
    return not _own_words(re.sub(r"\(\w\)|\d+ ?min\w*", "", label), _FILLER, _RATE, PHASE)


def is_amount(label: str) -> bool:
    """Return whether a label stands for amounts, as `Volume` does and `Meter` doesn't."""
    text = re.sub(r"\b(meter|interval|in|of|the|hours?)\b", "", phrase(label))
    return bool(role_of(label) or _FILLER.search(text) or is_part(label))


def names_energy(label: str) -> bool:
    return bool(unit_of(label) or re.search(r"\b(energ|power|electric|strom)", phrase(label)))


def is_part(label: str) -> bool:
    text = phrase(label)
    return bool(_RATE.search(text) or PHASE.search(text) or re.fullmatch(r"[eb]\d", text))


def is_string(label: str) -> bool:
    """Return whether a label names one of an inverter's numbered PV inputs."""
    return bool(re.search(r"\b(pv|string|mppt) ?\d", label.lower().replace("_", " ")))


def are_parts(*labels: str) -> bool:
    """Return whether each label names a different rate, phase or numbered series."""
    parts = [
        frozenset(
            _RATE.findall(phrase(label)) + re.findall(r"\d+(?!\d| ?min)|\b[abc]\b", label.lower())
        )
        for label in labels
    ]
    return all(parts) and len(set(parts)) == len(parts)


def is_stand_in(label: str) -> bool:
    """Return whether a series is read only if nothing else has its role, as `Yield today` is."""
    text = phrase(label)
    is_power = re.search(r"\bP[+-]", label)  # It comes beside the energy, A+ or A-.
    return bool(is_power or _STAND_IN.search(text) or (_PV.search(text) and _LOAD.search(text)))


def is_import_beside(label: str, export: str) -> bool:
    """Return whether `export` only adds its word to the label: `Meter 1 returned` and `Meter 1`."""
    return phrase(label).split() == _EXPORT.sub("", phrase(export)).split()
