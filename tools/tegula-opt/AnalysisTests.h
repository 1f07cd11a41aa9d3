// Passes that report the results of an analysis as remarks, for the tests in test/lit/Analysis.
#ifndef TEGULA_TOOLS_TEGULA_OPT_ANALYSISTESTS_H
#define TEGULA_TOOLS_TEGULA_OPT_ANALYSISTESTS_H

namespace tegula {

void registerAnalysisTests();

} // namespace tegula

#endif // TEGULA_TOOLS_TEGULA_OPT_ANALYSISTESTS_H
