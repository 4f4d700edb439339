"""Serves fakesnow on loopback to Snowflake's Node driver. Usage: snowflake.py PORT DIRECTORY

fakesnow parses and runs the SQL. This adds what it lacks: answers in JSON, GET, REMOVE and LIST of
a folder, Snowflake's rules for DDL and for abandoned transactions, and a record of the statements.
"""

import asyncio
import glob
import gzip
import json
import logging
import os
import re
import shutil
import string
import sys
import tempfile
import time
import uuid
import warnings

PORT, DIRECTORY = int(sys.argv[1]), sys.argv[2]
tempfile.tempdir = DIRECTORY
# fakesnow imports Snowflake's Python driver for its error classes, and never logs in with it.
os.environ.update(SNOWFLAKE_DISABLE_PLATFORM_DETECTION="true", SNOWFLAKE_DISABLE_MINICORE="true")

import duckdb

# fakesnow opens DuckDB as it is imported, with defaults that would download extensions.
connect = duckdb.connect
OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
LENIENT = {"default_transaction_invalidation_policy": "SYNTACTIC_ERRORS_DO_NOT_INVALIDATE"}
duckdb.connect = lambda database, config: connect(database, config={**config, **OFFLINE, **LENIENT})

import fakesnow.server
import sqlglot
import uvicorn
from fakesnow import copy_into, cursor, info_schema, transforms, variables
from fakesnow.transforms import stage
from sqlglot import exp
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

server = sys.modules["fakesnow.server"]
logging.disable(logging.WARNING)
warnings.simplefilter("ignore")
ABANDONED_SECONDS = 2
TIME_FORMAT = {"YYYY": "%Y", "MM": "%m", "DD": "%d", "HH24": "%H", "MI": "%M", "SS": "%S", "FF9": "%n", "%f_nine": "%n"}

statements = {}  # By database.
transactions = {}  # By database: the token of the session that has one open, and when it last spoke.


def fill_gaps(node):
    """Valid Snowflake SQL that fakesnow passes to DuckDB untranslated."""
    if isinstance(node, exp.ColumnConstraint) and isinstance(node.kind, exp.CollateColumnConstraint):
        return None if node.kind.this.name == "" else node
    if isinstance(node, (exp.ToChar, exp.TimeToStr)) and node.args.get("format"):
        value, model = node.this.sql("snowflake"), node.args["format"].name
        if "EE" in model:
            return sqlglot.parse_one(f"printf('% .16E', {value})", read="snowflake")
        if model.startswith("HH24"):
            return parse_one(f"left({value}::varchar, 8) || '.' || rpad(substr({value}::varchar, 10), 9, '0')")
        model = re.sub("|".join(TIME_FORMAT), lambda part: TIME_FORMAT[part[0]], model)
        return exp.Anonymous(this="strftime", expressions=[parse_one(value), exp.Literal.string(model)])
    if isinstance(node, exp.DataType) and re.match(r"TIME\w*\(", node.sql("snowflake")):
        precision = int(node.expressions[0].name)
        node.set("expressions", None)
        if precision > 6 and node.is_type("time"):
            return exp.DataType.build("TIME_NS", dialect="duckdb")
    if isinstance(node, exp.Table) and node.name.startswith("_ROWSIFT_STAGE"):
        node.set("db", None)  # DuckDB's temporary tables are in no schema.
    if isinstance(node, exp.Cast) and node.to.is_type("varchar") and node.this.text("table") == "scanned":
        # DuckDB prints 0.5 as .5 where the scale is the precision.
        zero = [node.copy(), exp.Literal.string(r"^(-?)\."), exp.Literal.string(r"\10.")]
        return exp.Anonymous(this="regexp_replace", expressions=zero)
    return node


parse_one = cursor.parse_one
cursor.parse_one = lambda sql: parse_one(sql).transform(fill_gaps, copy=False)
# fakesnow takes "$name" for a session variable even inside a string, and FILES only from a URL.
variables.Variables.inline_variables = lambda _, sql: sql
copy_into._source_urls = lambda folder, files: [os.path.join(folder, file) for file in files]
# Its rewriting of MERGE cannot run in a transaction if the source has a cast. DuckDB has a MERGE of its own.
transforms.merge = lambda node: [node]
# These two drop RTRIM's second argument, and narrow NUMBER(38,0) to 64 bits.
transforms.trim_cast_varchar = lambda node: node
narrow = transforms.integer_precision
transforms.integer_precision = lambda node: node if node.expressions else narrow(node)


def escape(name):
    return str(name).replace("'", "''")


class NameTemplate(string.Template):
    """fakesnow pastes names into strings of its own SQL, which a quote in one would end."""

    def substitute(self, **names):
        return super().substitute({key: escape(name) for key, name in names.items()})


for template in (cursor.SQL_DROPPED, cursor.SQL_CREATED_TABLE, transforms.transforms.SQL_DESCRIBE_TABLE):
    template.__class__ = NameTemplate
note_lengths = info_schema.insert_text_lengths_sql
info_schema.insert_text_lengths_sql = lambda database, schema, name, lengths: note_lengths(
    database, schema, escape(name), [(escape(column), size) for column, size in lengths]
)


def table(columns, rows):
    rowtype = [{"name": name, "type": kind, "scale": 0, "nullable": True} for name, kind in columns]
    return {"rowtype": rowtype, "rowset": rows, "total": len(rows), "returned": len(rows)}


def transfer(connection, verb, sql):
    name, _, prefix = re.search(r"@([^\s']+)", sql)[1].partition("/")
    connection.cursor().execute(f"list @{name}")  # Fails if there is no such stage.
    parts = stage.parts_from_var(name, connection.database, connection.schema)
    root = stage.internal_dir(".".join(parts))
    local = (re.search(r"'file://([^']+)'", sql) or [None, None])[1]
    reply = {"parallel": 1, "autoCompress": False, "sourceCompression": "auto_detect"}
    if verb == "put":
        # Cloud storage shows a file whole or not at all, and the driver's own copy does not.
        os.makedirs(root + prefix, exist_ok=True)
        for file in glob.glob(local):
            shutil.copy(file, root + prefix)
        unused = {"locationType": "LOCAL_FS", "location": f"{DIRECTORY}/uploads"}
        return {**reply, "command": "UPLOAD", "src_locations": [local], "stageInfo": unused}

    pattern = re.search(r"pattern = '([^']*)'", sql)
    files = sorted(os.path.relpath(file, root) for file in glob.glob(f"{root}**/*.*", recursive=True))
    files = [file for file in files if file.startswith(prefix) and (not pattern or re.fullmatch(pattern[1], file))]
    if verb == "get":
        # The driver crashes if a local file is removed under it.
        copies = tempfile.mkdtemp()
        names = [os.path.basename(shutil.copy(root + file, copies)) for file in files]
        source = {"locationType": "LOCAL_FS", "location": copies}
        return {**reply, "command": "DOWNLOAD", "src_locations": names, "localLocation": local, "stageInfo": source}
    if verb == "remove":
        for file in files:
            os.remove(root + file)
    return table([("name", "text")], [[f"{parts[2].lower()}/{file}"] for file in files])


def execute(connection, sql):
    result = connection.cursor().execute(sql)._arrow_table
    kinds = {"bool": "boolean", "int": "fixed", "decimal": "fixed", "double": "real"}
    columns = [(field.name, kinds.get(re.match("[a-z]+", str(field.type))[0], "text")) for field in result.schema]

    def text(value):
        return None if value is None else str(int(value) if isinstance(value, bool) else value)

    return table(columns, [list(map(text, row)) for row in zip(*(each.to_pylist() for each in result.columns))])


async def take_turn(database, token):
    """Snowflake makes a writer wait for another's transaction, and aborts one that stays idle."""
    while (holder := transactions.get(database)) and holder[0] != token:
        if holder[0] not in server.sessions or time.monotonic() - holder[1] > ABANDONED_SECONDS:
            server.sessions.pop(holder[0], None)
            holder[2].cursor().execute("rollback")
            del transactions[database]
        await asyncio.sleep(0.01)


async def query(request):
    token = server.to_token(request)
    body = await request.body()
    sql = json.loads(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)["sqlText"].strip()
    verb = re.match(r"\w*", sql)[0].lower()
    connection = server.sessions.get(token)
    if not connection:
        return JSONResponse({"success": False, "code": "390111", "message": "Session no longer exists."})
    database = connection.database
    # A session starts in PUBLIC. Without a schema, fakesnow refuses stages and temporary tables.
    connection.schema_set, connection._schema = True, connection.schema or "PUBLIC"
    for name in (database, "*"):
        statements.setdefault(name, []).append(sql)
    try:
        if verb in ("begin", "create", "alter", "drop", "insert", "update", "delete", "merge", "copy"):
            await take_turn(database, token)
        inside = transactions.get(database, [None])[0] == token
        if inside and verb in ("create", "alter", "drop", "commit", "rollback"):
            del transactions[database]
            inside = False
            if verb != "rollback":
                execute(connection, "commit")
        try:
            if verb in ("put", "get", "list", "remove"):
                data = transfer(connection, verb, sql)
            elif re.match("alter session|use warehouse", sql):
                data = table([("status", "text")], [["Statement executed successfully."]])
            else:
                data = execute(connection, sql)
        finally:
            if inside or verb == "begin":
                transactions[database] = (token, time.monotonic(), connection)
        return JSONResponse({"success": True, "data": {**data, "queryId": str(uuid.uuid4()), "parameters": []}})
    except Exception as error:
        if verb not in ("describe", "list"):
            print(f"{sql[:600]}\n  {error!r}", flush=True)
        code, state = f"{getattr(error, 'errno', None) or 100000:06d}", getattr(error, "sqlstate", "22000")
        data = {"errorCode": code, "sqlState": state}
        return JSONResponse({"success": False, "code": code, "message": str(error), "data": data})


async def login(request):
    reply = json.loads((await server.login_request(request)).body)
    reply["data"].update(masterToken="unused", validityInSeconds=3600, masterValidityInSeconds=14400, sessionId=1)
    return JSONResponse(reply)


routes = [
    Route("/session/v1/login-request", login, methods=["POST"]),
    Route("/queries/v1/query-request", query, methods=["POST"]),
    Route("/telemetry/send", lambda _: JSONResponse({"success": True}), methods=["POST"]),
    Route("/statements/{name}", lambda request: JSONResponse(statements.get(request.path_params["name"], []))),
    *server.routes,
]
uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=PORT, log_level="error", timeout_keep_alive=600)
