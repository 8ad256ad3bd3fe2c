import { getById } from "./dom.js";
import { formatCount } from "./format.js";

// Hues a golden angle apart stay distinct for any number of producers, in both the light and the dark theme.
export const getSeriesColor = index => `oklch(62% 0.15 ${255 - 137.5 * index})`;

const chartsById = new Map();

// createChart scales the y axis to headroom times the largest value, and at least to minTop.
function createChart(container, labels, { minTop = 1, headroom = 1.1 }) {
  const getThemeColor = () => getComputedStyle(document.querySelector(".muted")).color;
  const formatTime = time => new Date(time).toLocaleTimeString("en-GB");
  const grid = { stroke: "#8883", width: 1 };
  const axis = { stroke: getThemeColor, grid, ticks: grid };
  const chart = new uPlot({
    width: container.clientWidth,
    height: 150,
    ms: 1,
    legend: { live: false, markers: { width: 0, fill: (_chart, index) => getSeriesColor(index - 1) } },
    cursor: { show: false },
    scales: { y: { range: (_chart, _min, max) => [0, Math.max(headroom * max, minTop)] } },
    axes: [
      { ...axis, size: 30, space: 80, values: (_chart, times) => times.map(formatTime) },
      { ...axis, values: (_chart, values) => values.map(formatCount) },
    ],
    series: [{}, ...labels.map((label, i) => ({ label, stroke: getSeriesColor(i), width: 1.5, points: { show: false } }))],
  }, [], container);
  const observer = new ResizeObserver(() => chart.setSize({ width: container.clientWidth, height: chart.height }));
  observer.observe(container);
  chart.hooks.destroy = [() => observer.disconnect()];
  return chart;
}

// drawChart takes a Map from label to values. It recreates the chart if the labels have changed, as when a pool grows.
function drawChart(id, times, series, options = {}) {
  const labels = [...series.keys()];
  const previous = chartsById.get(id);
  if (String(previous?.series.slice(1).map(({ label }) => label)) !== String(labels)) {
    previous?.destroy();
    chartsById.set(id, createChart(getById(id), labels, options));
  }
  chartsById.get(id).setData([times, ...series.values()]);
}

const sumValues = values => values.reduce((sum, value) => sum + value, 0);
const computeMean = values => sumValues(values) / values.length;

// labelProducers returns a series for each producer or, with several destinations, one for each of those.
function labelProducers(columns, destinations, aggregate) {
  const groups = Map.groupBy(columns, (_column, index) => destinations[index]);
  if (groups.size === 1) {
    return new Map(columns.map((column, index) => [`producer ${index}`, column]));
  }
  return new Map(groups.entries().map(([name, group]) =>
    [name, group[0].map((_value, index) => aggregate(group.map(column => column[index])))]));
}

export function drawCharts({ time: times, intake, written, lag, destinations, fill, drain }) {
  drawChart("throughput-chart", times, new Map([["read", intake], ["written", written]]));
  drawChart("lag-chart", times, new Map([["all partitions", lag]]), { minTop: 100 });
  drawChart("queue-fill-chart", times, labelProducers(fill, destinations, computeMean), { minTop: 100, headroom: 1 });
  drawChart("ack-rate-chart", times, labelProducers(drain, destinations, sumValues));
}
