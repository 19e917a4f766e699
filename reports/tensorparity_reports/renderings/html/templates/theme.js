// The switch between light and dark, which the browser remembers for every report.
"use strict";

const root = document.documentElement.dataset;

function remembered(theme) {
  try {
    if (theme) localStorage.setItem("tensorparity-theme", theme);
    return localStorage.getItem("tensorparity-theme");
  } catch {
    return theme; // the browser withholds its storage
  }
}

if (remembered()) root.theme = remembered();
document.getElementById("theme").addEventListener("click", () => {
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = remembered(dark ? "light" : "dark");
});
