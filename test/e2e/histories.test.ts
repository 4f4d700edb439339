import { randomHistories } from "../support/histories.ts";

randomHistories("writes and crashes", { seeds: [1, 2] });
randomHistories("with DDL, filter changes and an added table", { lifeCycle: true, seeds: [3, 4, 5] });
