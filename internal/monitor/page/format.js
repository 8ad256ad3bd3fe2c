const compactFormat = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const exactFormat = new Intl.NumberFormat("en");
const timeFormat = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });

export const formatCount = value => compactFormat.format(value);

export const formatQuantity = (count, noun) => `${exactFormat.format(count)} ${noun}${count === 1 ? "" : "s"}`;

export const formatTime = time => timeFormat.format(new Date(time));

// formatPercent returns 0% and 100% only if they are exact.
export function formatPercent(fraction) {
  const percent = 100 * fraction;
  if (percent > 0 && percent < 1) {
    return percent < 0.1 ? "<0.1%" : `${percent.toFixed(1)}%`;
  }
  if (percent > 99 && percent < 100) {
    return percent > 99.9 ? ">99.9%" : `${percent.toFixed(1)}%`;
  }
  return `${Math.round(percent)}%`;
}

export function formatDuration(seconds) {
  const units = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1], ["ms", 1e-3], ["µs", 1e-6], ["ns", 1e-9]];
  const [unit, size] = units.find(([, size]) => seconds >= size) ?? units.at(-1);
  return seconds === 0 ? "0" : `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

// getLag takes the report of the source or of a partition. The lag of files is in bytes.
export const getLag = report => report.lag_bytes ?? report.lag_records;

export const isLagInBytes = report => "lag_bytes" in report;

// formatLag shows an unknown lag as the lower bound that it is.
export function formatLag(lag, isKnown) {
  if (isKnown) {
    return formatCount(lag);
  }
  return lag > 0 ? `≥ ${formatCount(lag)}` : "unknown";
}
