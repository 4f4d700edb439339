import type Sdk from "snowflake-sdk";

let loading: Promise<typeof Sdk> | undefined;

/**
 * The only place that may load snowflake-sdk. As it loads, it probes cloud metadata addresses and
 * AWS STS, unless these switches are set first. A static import would be hoisted above them.
 */
export function loadSdk(): Promise<typeof Sdk> {
  loading ??= (async () => {
    process.env.SNOWFLAKE_DISABLE_PLATFORM_DETECTION = "true";
    process.env.SF_TELEMETRY_DISABLE_CONNECTION_SHAPE = "true";
    process.env.SNOWFLAKE_DISABLE_MINICORE = "true";
    const sdk = (await import("snowflake-sdk")).default;
    const ignore = () => {};
    sdk.configure({
      // Its log can quote rows, and would go to ./snowflake.log.
      logLevel: "OFF",
      customLogger: { error: ignore, warn: ignore, info: ignore, debug: ignore, trace: ignore },
      disableOCSPChecks: true,
      // Its own parser runs text that is not JSON as JavaScript.
      jsonColumnVariantParser: (text) => text,
    });
    return sdk;
  })();
  return loading;
}
