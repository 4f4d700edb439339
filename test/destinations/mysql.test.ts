import { mysqlCases } from "./mysql-cases.ts";

// MariaDB, whose DDL is quicker, has the crash before every statement.
mysqlCases("MySQL", { flavor: "mysql" }, 5);
