# A real SQL Server for test/sources/sqlserver.live.test.ts. See docs/source-sqlserver.md.
services:
  sqlserver:
    image: mcr.microsoft.com/mssql/server:2022-latest
    platform: linux/amd64
    environment:
      ACCEPT_EULA: ${ACCEPT_EULA:?Set ACCEPT_EULA=Y to accept Microsoft's licence}
      MSSQL_PID: Developer
      MSSQL_SA_PASSWORD: Rowsift-test-1
    ports:
      - 127.0.0.1:14330:1433
    healthcheck:
      test: /opt/mssql-tools18/bin/sqlcmd -C -U sa -P "$$MSSQL_SA_PASSWORD" -Q "SELECT 1"
      interval: 2s
      retries: 60
