"""Statements that each step makes. SQLAlchemy writes their SQL once, and the driver runs it: ten times as fast."""

from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import Connection, Dialect, Insert, Select, Update
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.dml import Delete

Values = Mapping[str, Any]
Row = tuple[Any, ...]
_Statement = Select[*tuple[Any, ...]] | Insert | Update | Delete
_Converters = list[tuple[Any, Callable[[Any], Any]]]


class Prepared:
    """A statement that is compiled once. It takes the same names each time, and no list of varying length."""

    def __init__(self, statement: _Statement) -> None:
        self._statement = statement
        self._compiled: dict[str, _Compiled] = {}

    def rows(self, connection: Connection, values: Values) -> list[Row]:
        compiled, cursor = self._run(connection, values)
        rows: list[Row] = cursor.fetchall()
        if compiled.readers is None:
            kinds = (
                column.type.dialect_impl(connection.dialect) for column in self._statement.exported_columns
            )
            found = (
                k.result_processor(connection.dialect, d[1])
                for k, d in zip(kinds, cursor.description, strict=True)
            )
            compiled.readers = [(place, read) for place, read in enumerate(found) if read]
        return [tuple(_converted(list(row), compiled.readers)) for row in rows] if compiled.readers else rows

    def first(self, connection: Connection, values: Values) -> Row | None:
        return next(iter(self.rows(connection, values)), None)

    def scalar(self, connection: Connection, values: Values) -> Any:
        rows = self.rows(connection, values)
        return rows[0][0] if rows else None

    def change(self, connection: Connection, values: Values) -> int:
        """Returns how many rows it changed."""
        return int(self._run(connection, values)[1].rowcount)

    def _run(self, connection: Connection, values: Values) -> tuple["_Compiled", Any]:
        dialect = connection.dialect
        if (compiled := self._compiled.get(dialect.name)) is None:
            compiled = self._compiled[dialect.name] = _Compiled(self._statement, dialect, values)
        given = _converted({**compiled.constants, **values}, compiled.writers)
        cursor = connection.connection.cursor()
        cursor.execute(
            compiled.sql, given if compiled.order is None else [given[name] for name in compiled.order]
        )
        return compiled, cursor


class _Compiled:
    def __init__(self, statement: _Statement, dialect: Dialect, values: Values) -> None:
        compiler = statement.compile(dialect=dialect, column_keys=list(values))
        assert isinstance(compiler, SQLCompiler)
        state = compiler.construct_expanded_state(dict(values))
        self.sql, self.order = state.statement, state.positiontup
        self.constants = {name: value for name, value in state.parameters.items() if name not in values}
        kinds = {name: bind.type for name, bind in compiler.binds.items() if name in state.parameters}
        found = ((name, kind.dialect_impl(dialect).bind_processor(dialect)) for name, kind in kinds.items())
        self.writers: _Converters = [(name, write) for name, write in found if write]
        self.readers: _Converters | None = None


def _converted(values: Any, converters: _Converters) -> Any:
    for place, convert in converters:
        values[place] = convert(values[place])
    return values
