<parts>
  <part id="P0" shelf="S0"/>
  <part id="P1" shelf="S7"/>
  <part id="P2" shelf="S3"/>
  <part id="P3" shelf="S10"/>
  <part id="P4" shelf="S6"/>
  <part id="P5" shelf="S2"/>
  <part id="P6" shelf="S9"/>
  <part id="P7" shelf="S5"/>
  <part id="P8" shelf="S1"/>
  <part id="P9" shelf="S8"/>
  <part id="P10" shelf="S4"/>
  <part id="P11" shelf="S0"/>
  <part id="P12" shelf="S7"/>
  <part id="P13" shelf="S3"/>
  <part id="P14" shelf="S10"/>
  <part id="P15" shelf="S6"/>
  <part id="P16" shelf="S2"/>
  <part id="P17" shelf="S9"/>
  <part id="P18" shelf="S5"/>
  <part id="P19" shelf="S1"/>
</parts>
