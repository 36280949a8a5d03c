<!-- The stock Crazyflie. Unlike our simulator, it has the air's drag. Each actuator takes a rotor's thrust, in newtons. -->
<mujoco model="crazyflie">
  <option timestep="0.002" integrator="RK4" density="1.225" viscosity="1.8e-5"/>
  <worldbody>
    <body name="frame">
      <freejoint/>
      <inertial pos="0 0 0" mass="0.0306" diaginertia="9.416557e-6 9.644052e-6 17.45952e-6"/>
      <site name="front_right" pos="0.028 -0.028 0"/>
      <site name="back_right" pos="-0.028 -0.028 0"/>
      <site name="back_left" pos="-0.028 0.028 0"/>
      <site name="front_left" pos="0.028 0.028 0"/>
    </body>
  </worldbody>
  <actuator>
    <motor site="front_right" gear="0 0 1 0 0 -0.004665"/>
    <motor site="back_right" gear="0 0 1 0 0 0.004665"/>
    <motor site="back_left" gear="0 0 1 0 0 -0.004665"/>
    <motor site="front_left" gear="0 0 1 0 0 0.004665"/>
  </actuator>
</mujoco>
