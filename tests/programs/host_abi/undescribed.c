// Built without debug information.
double undescribed(float given) { return given * 2; }

const char *undescribed_text(void) { return "text"; }
