"""Regular expressions for what a column's name or values suggest. A name counts only where the values agree.

A compiled pattern matches a whole snake_case name. A string is for polars, and is searched for in the values.
"""

import re

from logitserve.model.ids import PERSON_WORDS, SERIAL_WORDS

_TYPE_WORDS = "type|typ|tipo|тип|kind|category|categor[ií]a|class|status|group|segment"
_POSTAL_WORDS = r"zip_?(code|\d)?|post(al)?_?code|plz|postleitzahl|code_postal|c[oó]digo_postal|pin_?code|fips|邮编"
_KIND_WORDS = (
    "site|ward|shop|store|outlet|branch|cent(er|re)|clinic|hospital|region|district|county|country|state|province"
    "|city|town|village|zone|department|dept|location|facility|station|office|plant|neighbou?rhood|university"
    "|inst(itution)?|filiale|standort|bundesland|stadt|ville|ciudad|tienda|cidade|loja|città|город|регион|城市|地区|门店"
    r"|plan|product|brand|model|diagnosis|dx|icd_?\d*|procedure|job|occupation|title|school|team"
    "|company|course|channel|campaign|industry|sector|method|colou?r|naics|mcc|race|ethnicity|religion|marital"
    f"|{_TYPE_WORDS}|{_POSTAL_WORDS}"
)
_BOUND = r"(0|[1-9](\d{0,2}|[\d,.]{1,6}[019]))"  # of a band: small, or next to a round number

KIND_NAME = re.compile(rf"(.+_)?({_KIND_WORDS})(_?(id|name|{SERIAL_WORDS}))?|(type|tipo|тип)_.+")
CODE_NAME = re.compile(rf"(.+_)?({_POSTAL_WORDS}|code|({_KIND_WORDS})_?(id|{SERIAL_WORDS}))")
TYPE_NAME = re.compile(rf"(.+_)?({_TYPE_WORDS})")  # Unlike `hospital` or `product`, these rarely name a count.
PERSON_NAME = re.compile(
    rf"((no|nr|num|number)_)?({PERSON_WORDS})|(.+_)?({PERSON_WORDS})_?(name|id|{SERIAL_WORDS})|.+ed_(by|to)|p?id"
    "|full_?name|login|e_?mail(_address)?|фио|姓名|氏名"
)
# Unrelated people share a surname or a street, so these are no group ids.
PERSONAL_DATA_NAME = re.compile(
    r"((.+_)?(first|last|middle|given|family|maiden|nick|sur|fore|vor|nach|f|l)_?)?name_?\d?|nombre|apellidos?"
    r"|(pré|pre)?nom|(cog)?nome|имя|фамилия|名前|이름|initials"
)
CONTACT_NAME = re.compile(r"(.+_)?(address|street|(tele)?phone|mobile)")
SERIAL_NAME = re.compile(
    rf"(.+_)?({SERIAL_WORDS}|phone|mobile)(_.+)?|.*(号|號|호|no|num|[bcdfghjkmnpstvwx]id)|[ií]nd(ex|ice)|row|obs|nhs"
)
QUANTITY_NAME = re.compile(
    r".*(income|salary|wage|amount|price|cost|value|revenue|sales|balance|budget|total|pop|gdp|asset|size|area|paid"
    r"|distance|rank|year|month|week|day|hour|time|period).*|(.+_)?(age|count|t|yr|a[nñ]o)(_.+)?"
    r"|(no|nbr|num|number|n[uú]mero)_(of_.+|.+s)"
)
FREQUENCY_NAME = re.compile(r"n|(.+_)?(freq|frequency|counts?)|number|cases|total")

EMAIL = r"[^@\s]+@[^@\s]+\.\w+"
# A name with a title, or an address: e-mail, web, IP, phone or street.
CONTACT = (
    rf"^(Dr|Mr|Mrs|Ms|Miss|Prof)\.? \p{{Lu}}|(?i){EMAIL}"
    r"|^https?://|^\d{1,3}(\.\d{1,3}){3}$|^\+?\(?\d{1,4}\)?([-. ]\(?\d{2,5}\)?){2,4}$"
    r"|^\d+\w?,? .*\b(st|street|rd|road|ave|avenue|lane|ln|drive|dr|way|blvd|rue)\b|(stra(ß|ss)e|str\.|weg) \d+"
)
FULL_NAME = r"^\p{Lu}[\p{L}'’.-]*(,? (\p{Ll}{2,3} )?\p{Lu}[\p{L}'’.-]*){1,3}$"
PERSON_CODE = rf"^(P|(?i:{PERSON_WORDS}|id|mrn))[-_# ]?\d+$"
LONG_CODE = r"(\d.*){5}"
CODE = r"\d|^[0-9a-f-]{8,}$|^[A-Z]{6,}$"
SHORT_CODE = r"^\p{L}{1,2}\W?\d{1,3}$"
# Bands, periods and measurements, which have digits as codes do: 18-24, $5,000 to $9,999, 2024Q1, 120/80 or 35k.
MEASURE = (
    rf"^\D*{_BOUND}\D{{0,2}}([-–_,]|to)\D{{0,2}}{_BOUND}\D*$|^(19|20)\d\d\W?[QHMW]\d\d?$"
    r"|^\W{0,2}(0|(0\.|[1-9])[\d.,]{0,6})([/']\d{1,3})?\W?(\p{L}[\p{L}\W]*)?$"
)
KIND = rf"(?i)(^|[\W_])({_KIND_WORDS}|level|cat|item|sku)($|[\W\d_])"
LEADING_ZERO = r"^0\d{3,}$"
PLACEHOLDER = r"(?i)^([^\p{L}\p{N}]+|#.+|-?99+|unknown|missing|n\.a\.?|n\.?d\.?)$"
FLAG = r"(?i)^([01](\.0)?|y(es)?|no?|true|false)$"
CHOICES = r"^[1-9]?\d([,;|] ?[1-9]?\d)*$"
NUMBER_WITH_TEXT = r"^\W{0,2}\d[\d.,]*([/']\d{1,3})?\D{0,12}$"
