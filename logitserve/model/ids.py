"""The one rule for ids: which column holds them, and when two of them are the same."""

import hashlib
import re
from collections.abc import Iterable, Sequence

from logitserve.model.names import normalize_name, to_snake_case

# Words of a snake_case name, in the commonest languages.
PERSON_WORDS = (
    "patient|pat|pt|subject|subj|participant|person|individual|respondent|customer|cust|client|user|member|employee"
    "|emp|student|pupil|applicant|candidate|borrower|donor|account|acct|household|child|baby|mother|father|owner"
    "|driver|player|voter|doctor|physician|surgeon|nurse|teacher|agent|rater"
    "|manager|officer|advis[eo]r|clinician|therapist|operator|technician|salesperson|sales_rep|author|assignee|guest"
    "|provider|staff|worker|seller|interviewer"
    "|judge|mom|mum|dad|kid|parent"
    "|paciente|cliente|usuario|paziente|kunden?|patienten|mitarbeiter|klant|pacjenta?|klienta?|hasta|müşteri"
    "|клиента?|пациента?|пользовател[ья]|сотрудника?|患者|病人|客户|客戶|顾客|顧客|用户|会员|会員|고객|환자|회원"
)
SERIAL_WORDS = (
    "no|nr|nbr|num|number|code|ref|key|serial|nummer|num[eé]ro|número|c[oó]digo|codice|numer|numarası"
    "|номер|код|编号|編號|号|番号|번호|코드|代码|رقم|מספר|संख्या"
)
_ID_WORDS = "ids?|uuid|guid|identifier|identifiant|identificador|ид|идентификатор|mrn|ssn|nhs_?(no|number)|iban|cpf|dni"
_ID_NAME = re.compile(
    rf"(.+_)?({_ID_WORDS})|id_.+|id({SERIAL_WORDS})|row_?names?|unnamed_0|idx|u?subjid|uid|seqn"
    rf"|({PERSON_WORDS}|row|record|case|obs|phone|card|policy|passport|sample_code)_?(id|{SERIAL_WORDS})"
    rf"|(?!(no|nr|nbr|num|number)_)(id|{SERIAL_WORDS})_?((de|del|do|du|di)_)?(?!child)({PERSON_WORDS})"
)
_MAX_TEXT_LENGTH = 512  # PostgreSQL indexes at most 2,704 bytes.
_UNSTORABLE = re.compile("[\x00-\x1f\ud800-\udfff]")


def is_id_name(column: str) -> bool:
    """Whether the name alone shows that the column holds ids, as `PatientID` does and `NoEmp` does not."""
    return bool(_ID_NAME.fullmatch(to_snake_case(column)))


def find_id_column(names: Sequence[str], candidates: Iterable[int], id_columns: Sequence[str] = ()) -> int | None:
    """Of the `candidates` indices, the column that a model stored in `id_columns`, or else one named like an id."""
    indices = {normalize_name(names[index]): index for index in candidates}
    stored = (indices[key] for key in map(normalize_name, id_columns) if key in indices)
    return next(stored, next((index for index in indices.values() if is_id_name(names[index])), None))


def normalize_text(text: str) -> str:
    """`text`, or its digest if it is too long or holds a control character or a lone surrogate."""
    if len(text) <= _MAX_TEXT_LENGTH and (text.isprintable() or not _UNSTORABLE.search(text)):
        return text
    return "sha256:" + hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def normalize_id(value: str | float | None) -> str | None:
    """Return the form in which ids are grouped and logged: 7, "7", "7.0" and " 7 " are the same id."""
    if not isinstance(value, str):
        return None if value is None else str(int(value))
    text = value.strip()
    if text.endswith(".0") and text[:-2].isdecimal():  # as pandas writes a column that has a missing value
        text = text[:-2]
    return normalize_text(text) or None
