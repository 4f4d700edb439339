import { mysqlSource } from "../support/sources/mysql.ts";
import { sourceConformance } from "./conformance.ts";
import { create, MARIADB, MYSQL, WITHOUT_GTIDS } from "./mysql/support.ts";

sourceConformance("MySQL", { database: mysqlSource(MYSQL), create });
sourceConformance("MySQL without GTIDs", { database: mysqlSource(WITHOUT_GTIDS), create });
sourceConformance("MariaDB", { database: mysqlSource(MARIADB), create });
