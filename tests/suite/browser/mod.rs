//! Chromium, driven through WebDriver.
