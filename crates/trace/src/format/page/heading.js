// The top of the page, which says how the run went, and the settings at its foot.
{
  const distinct = (text) => [...new Set(runs.flatMap(text))].map(printable);
  const few = (texts) => (texts.length > 3 ? [...texts.slice(0, 2), `and ${texts.length - 2} more`] : texts);
  const program = few(distinct((run) => run.program || [])).join(", ") || "job";
  document.title = `${program} · ocannl-debug`;
  $("program").textContent = program;

  // The summary of a checked run counts only findings. Without checks, every problem counts.
  const { findings, others, wasChecked } = data.problems;
  const [errors, warnings] = wasChecked ? findings : findings.map((it, index) => it + others[index]);
  const pill = (text, health) => $("verdict").append(element("span", `pill ${health}`, printable(text)));
  const gravest = ([errors, warnings]) => (errors ? "bad" : warnings ? "doubtful" : "good");
  if (wasChecked || errors || warnings) {
    const isSound = !others[0] && runs.every((run) => run.health === "good");
    const health = gravest([errors, warnings]);
    pill(`${count(errors, "error")} and ${count(warnings, "warning")}`, health === "good" && !isSound ? "plain" : health);
  }
  if (wasChecked && others[0] + others[1]) pill(count(others[0] + others[1], "other problem"), gravest(others));

  // Green is for a run with no error at all, whatever it exited with.
  const well = findings[0] + others[0] || data.unread.length || data.absent ? "plain" : "good";
  const members = runs.length + data.unread.length;
  if (!isJob) pill(runs[0].ending, runs[0].health === "good" ? well : runs[0].health);
  for (const [health, words] of isJob ? [["bad", "failed"], ["doubtful", "with an unknown ending"], ["live", "still running"], ["good", "exited well"]] : []) {
    const some = runs.filter((run) => run.health === health).length;
    if (some) pill(`${some} of ${count(members, "run")} ${words}`, health === "good" ? (some < members ? "plain" : well) : health);
  }
  if (data.unread.length) pill(`${data.unread.length} unreadable`, "doubtful");

  // A run whose catalog is lost has no pid, and no start.
  const earliest = largest(runs.filter((run) => run.pid), (run) => -run.offset), hosts = distinct((run) => run.host ?? []);
  const facts = [
    ...few(distinct((run) => run.devices.map((device) => `${device} (${run.backend})`))),
    earliest && `${earliest.started.slice(0, 19).replace("T", " ")} UTC`,
    isJob ? hosts.length && count(hosts.length, "host") : `pid ${runs[0].pid}`,
  ];
  $("about").append(element("code", "", printable(earliest?.command ?? "")), ...facts.filter(Boolean).map((it) => element("span", "", it)));
  $("notices").append(...data.notices.map((notice) => element("p", "", `${printable(notice)}.`)));
  $("theme").onclick = () => {
    const style = document.documentElement.style;
    const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
    tell("theme");
  };

  function tile(title, value, note, action) {
    const parts = [element("span", "hint", title), element("b", "", value), element("span", "hint", note)];
    $("tiles").append(action ? button("tile", action, ...parts) : element("div", "tile", ...parts));
  }
  const [calls, kernels, copies] = ["calls", "kernels", "copies"].map(sums);
  tile("Duration", time(duration), isJob ? count(members, "run") : count(Object.keys(runs[0].threads).length, "thread"));
  tile("Records", number(total(runs.map((run) => run.stats), "records")), count(total(sums("scopes"), "count"), "scope"));
  if (calls.length) {
    const fullest = largest(runs, (run) => run.stats.peak_bytes);
    const held = total(fullest.stats.growth.filter((holding) => !holding.pinned), "bytes");
    tile("Driver calls", number(total(calls, "count")), `${number(total(calls, "failures") - total(runs, "probes"))} failed`);
    tile("Launches", number(total(kernels, "count")), time(total(kernels, "total_ns")) + (submitted || " in kernels"));
    tile("Copied", size(total(copies, "bytes")), count(total(copies, "count"), "copy", "copies"));
    const note = isJob ? `on ${fullest.title}` : `${size(held)} held at the end`;
    tile("Peak memory", size(fullest.stats.peak_bytes), note, fullest.atPeak.length && (() => listHeld(fullest, true)));
  }

  const showSettings = () => {
    const settings = current.run?.settings.toSorted((a, b) => b[1] - a[1]) ?? [];
    const whose = isJob && current.run ? `, on ${current.run.title}` : "";
    $("setting-count").textContent = `${settings.filter((it) => it[1]).length} set, of ${settings.length}${whose}`;
    $("settings").lastElementChild.replaceChildren(
      ...settings.map(([texts, isSet]) => element("tr", isSet ? "set" : "", ...texts.map((text) => element("td", "", strings[text])))),
    );
  };
  on("run", showSettings);
  showSettings();
}
