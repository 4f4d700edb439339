import { mysqlDestination } from "../support/destinations/mysql.ts";
import { randomHistories } from "../support/histories.ts";

for (const flavor of ["mysql", "mariadb"] as const) {
  randomHistories(`into ${flavor}`, {
    destination: mysqlDestination({ flavor }),
    lifeCycle: true,
    seeds: [7],
    steps: 120,
  });
}
