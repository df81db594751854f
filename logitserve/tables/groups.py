"""The one rule for group ids: which columns identify a person, and which rows belong to one."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from logitserve.model.features import Integers
from logitserve.model.names import normalize_name, to_snake_case
from logitserve.tables.decoder import MISSING_NUMBERS

# Words of a snake_case name, in the commonest languages.
PERSON_WORDS = (
    "patient|pat|pt|subject|subj|participant|person|individual|respondent|customer|cust|client|user|member|employee"
    "|emp|student|pupil|applicant|candidate|borrower|donor|account|acct|household|child|baby|mother|father|owner"
    "|driver|player|voter|doctor|physician|surgeon|nurse|teacher|agent|rater"
    "|manager|officer|advis[eo]r|clinician|therapist|operator|technician|salesperson|sales_rep|author|assignee|guest"
    "|judge|mom|mum|dad|kid|parent"
    "|paciente|cliente|usuario|paziente|kunden?|patienten|mitarbeiter|klant|pacjenta?|klienta?|hasta|müşteri"
    "|клиента?|пациента?|пользовател[ья]|сотрудника?|患者|病人|客户|客戶|顾客|顧客|用户|会员|会員|고객|환자|회원"
)
SERIAL_WORDS = (
    "no|nr|num|number|code|ref|key|serial|nummer|num[eé]ro|número|c[oó]digo|codice|numer|numarası"
    "|номер|код|编号|編號|号|番号|번호|رقم|מספר|संख्या"
)
_ID_WORDS = "ids?|uuid|guid|identifier|identifiant|identificador|ид|идентификатор|mrn|ssn|nhs_?(no|number)|iban|cpf|dni"
_ID_NAME = re.compile(
    rf"(.+_)?({_ID_WORDS})|id_.+|id({SERIAL_WORDS})|row_?names?|unnamed_0|idx|u?subjid|uid|seqn"
    rf"|({PERSON_WORDS}|row|record|case|obs|phone|card|policy|passport|sample_code)_?(id|{SERIAL_WORDS})"
    rf"|(id|{SERIAL_WORDS})_?((de|del|do|du|di)_)?(?!child)({PERSON_WORDS})"
)


def is_id_name(column: str) -> bool:
    """Whether the name alone shows that the column holds ids, as `PatientID` or `Номер клиента` does."""
    return bool(_ID_NAME.fullmatch(to_snake_case(column)))


def find_id_column(names: Sequence[str], candidates: Iterable[int], id_columns: Sequence[str] = ()) -> int | None:
    """Of the `candidates` indices, the column that a model stored in `id_columns`, or else one named like an id."""
    indices = {normalize_name(names[index]): index for index in candidates}
    stored = (indices[key] for key in map(normalize_name, id_columns) if key in indices)
    return next(stored, next((index for index in indices.values() if is_id_name(names[index])), None))


def normalize_ids(ids: pl.Series) -> pl.Series:
    """The text of each id without padding or the `.0` of a float, and null for a missing one. Letter case matters."""
    ids = ids.str.strip_chars().str.strip_suffix(".0")
    return ids.set(ids.str.to_lowercase().is_in(MISSING_NUMBERS), None)


def hash_ids(ids: pl.Series, seed: int = 0) -> pl.Series:
    """A 64-bit key for each id, the same in every batch; null for a missing id."""
    ids = normalize_ids(ids)
    return ids.hash(seed).set(ids.is_null(), None)


def assign_groups(ids: pl.Series) -> Integers:
    """Number the ids from 0. A row with no id is a group by itself."""
    ids = normalize_ids(ids)
    groups: Integers = ids.rank("dense").fill_null(0).to_numpy().astype(np.intp) - 1
    missing = groups < 0
    groups[missing] = groups.max(initial=-1) + 1 + np.arange(missing.sum())
    return groups
